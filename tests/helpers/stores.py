"""A small synthetic graph, and ways to see what a run has done to a folder."""

import glob
import json
from pathlib import Path

import numpy as np


def write_graph(path, nodes, **changes):
    """An .npz of three classes that mostly link among themselves."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % 3
    sources = rng.integers(nodes, size=4 * nodes)
    steps = 3 * rng.integers(nodes // 3, size=len(sources)) + (rng.random(len(sources)) < 0.2)
    arrays = {
        "edges": np.stack([sources, (sources + steps) % nodes], axis=1),
        "node_features": (rng.normal(size=(nodes, 8)) + np.eye(8)[labels]).astype(np.float32),
        "node_labels": labels,
    }
    np.savez(path, **{name: changes.get(name, np.asarray)(each) for name, each in arrays.items()})
    return path


def contents(folder):
    """The bytes of every file in a folder's stages, but for the manifests, which hold timings."""
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).glob("*.zarr/*/**/*")
        if path.is_file()
    }


def with_drift(out):
    """The files that `predict` writes."""
    return {out, Path(f"{out}.drift.json"), Path(f"{out}.drift.html")}


def manifests(folder):
    """Each begun stage's record, by its folder."""
    return {
        path.parent: json.loads(path.read_text())["attributes"]
        for path in Path(folder).glob("**/*.zarr/zarr.json")
    }


def checkpoints(folder):
    """Each checkpoint's file, by its number. They come and go meanwhile, which `glob` bears."""
    found = map(Path, glob.glob(f"{folder}/scratch/fit.zarr/scratch/checkpoints/*"))
    return {int(path.name): path for path in found if path.name.isdecimal()}


def finished_files(folder):
    """When each file that a manifest vouches for was written. Scratch is left out."""
    return {
        name: (folder / name).stat().st_mtime_ns
        for stage, manifest in manifests(folder).items()
        for file in manifest["checksums"]
        if "scratch" not in (name := str(stage.relative_to(folder) / file))
    }


def rewritten(folder, before):
    """Which of these finished files have since been written again."""
    now = finished_files(folder)
    return {name for name, written in before.items() if now.get(name, written) != written}


def delete(path):
    path.unlink()


def cut_short(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


DAMAGES = (delete, cut_short, flip_a_bit)
