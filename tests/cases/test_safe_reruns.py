"""A folder that is used again gives what a fresh one would, and advice can be typed as it is."""

import subprocess

import numpy as np
import pytest
from cases import blocks, churn, refusal
from scipy import sparse

import satg_scale
from satg_scale.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_runs")

BRIEF = {"hops": 1, "walk_hops": 0, "pe_dim": 2, "pe_rounds": 0}


def test_a_matrix_is_read_again_as_two_types(tmp_path):
    sparse.save_npz(tmp_path / "m.npz", sparse.csr_array(np.eye(30, k=1) + np.eye(30, k=7)))
    for bipartite, nodes in (("no", 30), ("yes", 60)):
        stored = satg_scale.precompute(
            tmp_path / "m.npz", tmp_path / "out", bipartite=bipartite, **BRIEF
        )
        assert stored.description["graph"]["nodes"] == nodes


def test_a_folder_of_clusters_still_asks_about_the_labels_times(tmp_path):
    edges, labels = churn()
    given = {"edges": edges, "labels": labels, "out": tmp_path, **BRIEF}
    satg_scale.precompute(task="cluster", clusters=2, **given)
    with pytest.raises(InputError, match="--label-time-column"):
        satg_scale.train(tmp_path, task="classify")
    with pytest.raises(InputError, match="--label-time-column"):
        satg_scale.run(**given)


@pytest.mark.parametrize("name", ["is\u00a0fraud", "it's $(echo no)", "two\tcells '"])
def test_a_shell_reads_the_advice_as_the_columns_name(name):
    edges, nodes = blocks(300, 2)
    advice = refusal(edges=edges, nodes=nodes.assign(**{name: nodes["label"]}))
    typed = advice.partition("--exclude ")[2].partition(". If it is known")[0]
    assert subprocess.check_output(["bash", "-c", f"printf %s {typed}"], text=True) == name


def test_a_missing_value_may_have_any_letters():
    edges, nodes = blocks(300, 2)
    nodes["x"] = nodes["x"].astype(str).mask(nodes["id"] % 7 == 0, "Weiß nicht")
    plan = satg_scale.plan(edges=edges, nodes=nodes, missing_value="weiß nicht")
    assert plan["graph"]["features"] == 2  # These are the number and its missing flag.


def test_a_column_cannot_be_excluded_from_arrays():
    assert "--exclude goes with tables" in refusal("demo", exclude="x")
