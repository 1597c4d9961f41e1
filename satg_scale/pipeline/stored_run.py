"""A finished run's graph and tokens, opened for reading."""

from dataclasses import replace
from typing import Any

from satg_scale.errors import StoreError
from satg_scale.graph import Dataset, Examples, Relation
from satg_scale.graph.targets import TARGETS
from satg_scale.graph.timeline import cut_offs
from satg_scale.pipeline.model_folder import Model, Recipe
from satg_scale.settings import Settings
from satg_scale.store import Table, files, stored
from satg_scale.store.output import resolved
from satg_scale.tokens import TokenArrays, TokenPart
from satg_scale.tokens.layout import Layout
from satg_scale.tokens.parts import part_names
from satg_scale.tokens.sequences import NodeSequences, Sequences, TimedSequences


def stored_run(url: str, run: dict[str, Any], model: Model) -> tuple[Dataset, Sequences]:
    return stored_inputs(url, run, model.head.layout, model.recipe)


def stored_inputs(
    url: str, run: dict[str, Any], layout: Layout, recipe: Recipe
) -> tuple[Dataset, Sequences]:
    """The graph and the tokens, provided that they are those that the run was trained on."""

    def family(name: str, tag: str) -> TokenArrays:
        parts = []
        for part in part_names(name + tag):
            if part not in run["tokens"]:
                break
            parent = resolved(url, run["tokens"][part]).rpartition("/")[0]
            parts.append(TokenPart.open(stored(parent, part)[0], dataset.graph.keys))
        return TokenArrays(name, tuple(parts))

    def arrays(tag: str = "") -> tuple[TokenArrays, ...]:
        return tuple(family(each.name, tag) for each in layout.groups)

    store = resolved(url, run["store"])
    if not files.exists(store):
        raise StoreError(
            f"{url} was trained on {store}, which is gone. If it has moved, run the same satg "
            "train command with its new place; nothing is trained again."
        )
    dataset = Dataset.open(store)
    examples = Examples(dataset.keys)
    if "examples" in run["stages"]:
        examples = Examples.open(stored(url, "examples")[0], dataset.keys)
    sequences: Sequences = NodeSequences(arrays(), layout, examples)
    if dataset.timeline:
        most = Settings.of(**recipe.settings).tokens.snapshots
        cuts = cut_offs(dataset.timeline.times.load(), most)
        used = [number for number in range(len(cuts)) if f"shells.s{number}" in run["tokens"]]
        snapshots = {number: arrays(f".s{number}") for number in used}
        sequences = TimedSequences(snapshots, cuts, dataset.timeline, layout, examples)
    found = [*dataset.digest, files.fingerprint(sequences.digest)]
    if found != [run["inputs"][0], run["sequences"]]:
        raise StoreError(
            f"The graph or tokens in {store} have changed since {url} was trained on them. "
            "Run satg train again."
        )
    if TARGETS in run["stages"]:
        folder, manifest = stored(url, TARGETS)
        tables: Any = {
            "labels": Table.open(folder, "codes"),
            "values": Table.open(folder, "values"),
        }
        dataset = replace(dataset, **tables, **manifest.facts)
    return dataset, sequences


def stored_union(store: str, tag: str, keys: Table, run: str) -> Relation:
    """A snapshot's graph. A run that chose other snapshots than its store holds its own."""
    name = f"relations{tag}"
    folder, manifest = stored(run if files.exists(f"{run}/{name}.zarr") else store, name)
    return Relation(keys, Table.open(folder, "degree"), manifest.facts["entries"][-1])
