"""A finished run's model, graph and tokens, opened for reading."""

from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from satg_scale.errors import InputError, StoreError
from satg_scale.graph import Dataset
from satg_scale.graph.targets import TARGETS
from satg_scale.pipeline.model import RECORD, Model, open_model
from satg_scale.store import Folder, Manifest, Table, files, open_stage, read_index
from satg_scale.store.output import resolve_url
from satg_scale.store.ownership import INDEX, model_folders
from satg_scale.tokens import TokenArrays, TokenPart
from satg_scale.tokens.arrays import part_names
from satg_scale.tokens.compute import is_by_example

READ_PREFIX = "read-"  # Such a stage has those of a group's tokens that the run's model reads.


@dataclass(frozen=True)
class StoredRun:
    url: str
    record: dict[str, Any]  # This is the run's entry in the folder's index.
    store: str
    model: Model
    dataset: Dataset

    @classmethod
    def open(cls, url: str) -> "StoredRun":
        if not files.exists(f"{url}/{INDEX}") and files.exists(f"{url}/{RECORD}"):
            raise InputError(f"{url} is a model. Give the graph too, as for satg predict.")
        if not (record := read_index(url).get("run")):
            raise InputError(
                f"{url} holds no finished run. Give the --out of satg run or satg train."
            )
        place = model_folders(record)[0]
        Folder(url, record["checksums"]).read(f"{place}/{RECORD}")  # This refuses another's model.
        if not files.exists(store := resolve_url(url, record["store"])):
            raise StoreError(
                f"{url} was trained on {store}, which is gone. If it has moved, run the same satg "
                "train command with its new place; nothing is trained again."
            )
        run = cls(url, record, store, open_model(f"{url}/{place}"), Dataset.open(store))
        if run.dataset.digest != record["inputs"][:1]:
            raise run._changed()
        if TARGETS not in record["stages"]:
            return run
        folder, manifest = open_stage(url, TARGETS)
        codes, values = Table.open(folder, "codes"), Table.open(folder, "values")
        return replace(
            run, dataset=replace(run.dataset, labels=codes, values=values, **manifest.facts)
        )

    def stage(self, name: str) -> tuple[Folder, Manifest]:
        """Open a stage that the run used, whether it lies with the run or in its store."""
        if name in self.record["tokens"]:
            return open_stage(
                resolve_url(self.url, self.record["tokens"][name]).rpartition("/")[0], name
            )
        return open_stage(self.url if name in self.record["stages"] else self.store, name)

    def arrays(self, tag: str = "", by_example: bool = False) -> tuple[TokenArrays, ...]:
        """Open the model's groups of tokens in one view, or those that are of no view."""
        groups, keys = [], self.dataset.keys if by_example else self.dataset.graph.keys
        for group in (each for each in self.model.all_groups if is_by_example(each) == by_example):
            used, stem = self.record["tokens"], group.name + tag
            stem = READ_PREFIX + stem if READ_PREFIX + stem in used else stem
            stages = [self.stage(name) for name in takewhile(used.__contains__, part_names(stem))]
            parts = tuple(TokenPart.open(*stage, keys) for stage in stages)
            tokens = tuple(stages[0][1].facts.get("tokens", group.tokens))
            groups.append(TokenArrays(group.name, parts, tokens=tokens))
        return tuple(groups)

    def check_unchanged(self, sequences: Any) -> None:
        """Refuse tokens that are not those that the run was made from."""
        if files.fingerprint(sequences.digest) != self.record["sequences"]:
            raise self._changed()

    def _changed(self) -> StoreError:
        return StoreError(
            f"The graph or tokens in {self.store} have changed since {self.url} was trained on "
            "them. Run satg train again."
        )
