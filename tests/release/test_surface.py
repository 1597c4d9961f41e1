"""A program written against any release keeps working."""

from pathlib import Path

from surface import surface


def test_all_that_a_release_offered_is_still_offered():
    pinned = Path(__file__).parent.glob("surface-*.txt")
    promised = {line for path in pinned for line in path.read_text().splitlines()}
    assert len(promised) > 1000
    assert promised - surface() == set()
