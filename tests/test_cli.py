import subprocess
import sys

import pytest

from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.settings import Settings
from satg_scale.settings.fields import parse_size


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "satg_scale", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "precompute" in result.stdout
    assert not imported & {"torch", "ray", "numpy", "zarr", "numba"}


def test_the_kernels_the_model_and_the_loop_import_neither_ray_nor_zarr():
    modules = [
        "kernels.search",
        "kernels.backend",
        "pipeline.model",
        "models.transformer.loop",
    ]
    program = "; ".join(f"import satg_scale.{name}" for name in modules)
    program += "; import sys; print({'ray', 'zarr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.npz"], "nowhere.npz does not exist"),
        (["run"], "Give either a SOURCE"),
        (["run", "--edges", "edges.csv"], "--out DIR"),
        (["run", "demo", "--hops", "-1"], "hops should be greater than or equal to 0"),
        (["run", "demo", "--memory", "lots"], "2GiB"),
        (["run", "demo", "--split", "0.9,0.9,0.9"], "add up to 1"),
        (["run", "demo", "--config", "absent.toml"], "absent.toml"),
        (["train", "."], "satg precompute"),
        (["predict", ".", "demo", "--out", "p.csv"], "model.json"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    said = capsys.readouterr().err
    assert message in said and said.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_plan_describes_the_run_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["plan", "demo"]) == 0
    said = capsys.readouterr().out
    assert all(word in said for word in ("synthetic", "exact", "peak memory", "peak disk", "train"))
    assert not list(tmp_path.iterdir())


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "a.toml").write_text('preset = "paper"\nshells = "sketch"\npe-dim = 8\nhops = 5\n')
    settings = Settings.of(config=tmp_path / "a.toml", hops=2)
    assert (settings.tokens.hops, settings.tokens.pe_dim, settings.tokens.shells) == (
        2,
        8,
        "sketch",
    )
    assert settings.train.plain_sums


@pytest.mark.parametrize(
    ("given", "message"),
    [({"hopps": 2}, "Try hops"), ({"hops": 2.5}, "integer"), ({"shells": "x"}, "'auto', 'exact'")],
)
def test_a_wrong_setting_says_what_is_allowed(given, message):
    with pytest.raises(InputError, match=message):
        Settings.of(**given)


def test_sizes():
    assert [parse_size(text) for text in ("2GiB", "1.5 MB", "3g")] == [2**31, 1_500_000, 3 * 10**9]
