from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of public graphs beside the checkout."""
    if not DATA.is_dir():
        pytest.skip("the public graphs are not in ../shared/data")
    return DATA
