"""The model folder: all that scoring a later graph needs, as safetensors, JSON and Zarr."""

from dataclasses import asdict, dataclass
from typing import Any

from safetensors.torch import load

from satg_scale.errors import InputError
from satg_scale.model.calibration import Calibration
from satg_scale.model.ensemble import Ensemble, build
from satg_scale.model.transformer import Architecture, Satg
from satg_scale.store import files
from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.sealed import read_sealed, write_sealed
from satg_scale.store.table import Table
from satg_scale.store.workspace import Workspace

RECORD, WEIGHTS, KNOWN = "model.json", "weights.safetensors", "known"


@dataclass(frozen=True)
class Trained:
    architecture: Architecture
    weights: bytes  # safetensors
    calibration: Calibration

    def module(self, device: str = "cpu") -> Satg | Ensemble:
        model = build(self.architecture)
        model.load_state_dict(load(self.weights))
        return model.to(device).eval().requires_grad_(False)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How the model's inputs were made. Every field is plain JSON."""

    classes: list[Any]
    features: list[str]
    encoders: list[dict[str, Any]] | None
    statistics: dict[str, list[float]]  # of the raw features, to notice a shift
    scaler: dict[str, list[float]]
    exact_hops: int
    settings: dict[str, Any]  # all of them, so that new defaults change nothing
    numbered: bool
    graph: str  # a fingerprint of the training graph


def save_model(
    space: Workspace, trained: Trained, recipe: Recipe, known: dict[str, Table]
) -> Checksums:
    """Write `model/`, whose record comes last. `known` has a row for each training-graph node."""
    folder = Folder(f"{space.url}/model")
    files.remove(f"{folder.url}/{RECORD}")
    digests = {name: table.digest for name, table in known.items()}
    with space.stage(f"model/{KNOWN}", "model", **digests) as stage:
        stage.copy(known)
    record = {
        "architecture": asdict(trained.architecture),
        "calibration": asdict(trained.calibration),
        "recipe": asdict(recipe),
        "checksums": folder.write(WEIGHTS, trained.weights),
    }
    write_sealed(f"{folder.url}/{RECORD}", record)
    return {f"model/{n}": str(files.checksum_of(f"{folder.url}/{n}")) for n in (RECORD, WEIGHTS)}


def find_model(url: str) -> str:
    """A model folder, or that of a run."""
    for folder in (url, f"{url}/model"):
        if files.exists(f"{folder}/{RECORD}"):
            return folder
    raise InputError(f"{url} has no {RECORD}. Give the model folder of a finished run.")


def open_model(url: str) -> tuple[Trained, Recipe]:
    url = find_model(url)
    record = read_sealed(f"{url}/{RECORD}") or {}
    trained = Trained(
        Architecture.from_json(record["architecture"]),
        Folder(url, record["checksums"]).read(WEIGHTS),
        Calibration(**record["calibration"]),
    )
    return trained, Recipe(**record["recipe"])
