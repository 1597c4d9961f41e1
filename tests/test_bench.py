"""Every benchmark is listed, imports, and prints its help."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return importlib.import_module("bench.__main__")


def test_every_benchmark_is_listed_and_prints_its_help(bench, capsys):
    bench.main([])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert "accuracy" in listed
    assert listed == list(bench.BENCHMARKS)
    for name in listed:
        with pytest.raises(SystemExit) as stopped:
            bench.main([name, "--help"])
        assert stopped.value.code == 0
        assert f"usage: python -m bench {name}" in capsys.readouterr().out


def test_against_refuses_a_folder_that_is_no_checkout(bench, tmp_path, capsys):
    with pytest.raises(SystemExit):
        bench.main(["job", "demo", "--against", str(tmp_path)])
    assert "is not a checkout" in capsys.readouterr().err
