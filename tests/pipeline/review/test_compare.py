import numpy as np
import pytest
from scipy.stats import norm

import satg_scale
from satg_scale import InputError
from satg_scale.cli import main
from satg_scale.tasks.classification import Classification
from satg_scale.tasks.jackknife import paired_difference
from satg_scale.tasks.metrics import Outcomes


@pytest.mark.parametrize("repeats", [1, 4])
def test_the_interval_covers_the_true_difference_in_a_simulation(repeats):
    """Two models see a label through noise that they partly share. A node may recur unchanged."""
    random, task, covered = np.random.default_rng(0), Classification([0, 1], "accuracy"), []
    true = norm.cdf(0.8) - norm.cdf(0.6)
    for _ in range(600):
        labels, shared = random.integers(2, size=300), random.normal(size=300)
        outcomes = []
        for signal in (0.6, 0.8):
            seen = signal * (2 * labels - 1) + 0.8 * shared + 0.6 * random.normal(size=300)
            columns = labels, (seen > 0).astype(int), seen, np.zeros(300)
            outcomes.append(Outcomes(*(column.repeat(repeats) for column in columns)))
        nodes = random.integers(2**62, size=300).repeat(repeats)
        difference, half = paired_difference(task.metric_value, *outcomes, nodes)
        covered.append(abs(difference - true) <= half)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_clear_gain_is_told_from_noise(run_of, capsys):
    weak, _ = run_of("regress", epochs=1, learning_rate=1e-6, panel=False)
    strong, _ = run_of("regress", head="trees")
    found = satg_scale.compare(weak, strong, metric="mae")
    gap = strong.metrics["test"]["mae"] - weak.metrics["test"]["mae"]
    assert found["lower"] < found["difference"] == pytest.approx(gap, abs=1e-5)
    assert found["upper"] < 0 and found["better"] == "second"
    assert found["settings"]["head"] == ["transformer", "trees"] and "hops" not in found["settings"]

    assert main(["compare", weak.folder, strong.folder, "--fail-unless-better"]) == 0
    assert main(["compare", strong.folder, strong.folder, "--fail-unless-better"]) == 3
    assert "within noise" in capsys.readouterr().out


def test_other_questions_and_unshared_tests_are_refused(run_of, tmp_path):
    result, _ = run_of("regress", head="trees")
    for other, message in (
        (run_of("binary")[0], "different questions"),
        (run_of("regress", head="trees", seed=1)[0], "same --split"),
        (tmp_path, "satg.json"),
    ):
        with pytest.raises(InputError, match=message):
            satg_scale.compare(result, other)
