"""Stored tokens for other people's code: by id, or as a data set for torch."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from satg_scale.errors import InputError
from satg_scale.graph import Dataset
from satg_scale.store import Manifest, open_stage, read_index
from satg_scale.store.manifest import recheck_on_damage
from satg_scale.store.output import store_settings
from satg_scale.store.ownership import stage_kind
from satg_scale.tokens.arrays import TokenArrays, TokenPart, part_names

if TYPE_CHECKING:
    from satg_scale.pipeline.export.dataset import TokenDataset


class StoredTokens:
    """The tokens of a precomputed folder."""

    def __init__(self, url: str) -> None:
        store_settings(url)  # This refuses a folder without finished tokens.
        stages = read_index(url)["store"]["stages"]
        first = next((name for name in stages if stage_kind(name) == "shells"), None)
        self._url, self._dataset = url, Dataset.open(url)
        self.methods: list[str] = open_stage(url, first)[1].facts["methods"] if first else []
        """For each hop from 1, "exact" or "sketch"."""
        self._arrays = TokenArrays("shells", self._open_parts(first) if first else ())

    @property
    def description(self) -> dict[str, Any]:
        """The `graph` as metrics.json describes it, and the `methods`."""
        return {"graph": self._dataset.description, "methods": self.methods}

    def dataset(self, split: str, **resources: Any) -> "TokenDataset":
        """Return a torch `IterableDataset` of every token of "train", "valid", "test" or "all".

        The first call packs the split's rows below the folder, with these resources.
        """
        from satg_scale.pipeline.export.dataset import open_dataset  # torch is slow to import.

        return open_dataset(self._url, split, resources)

    def shells(self, ids: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return these nodes' means (ids, K + 2, width) and counts (ids, K + 2), as float32.

        Token 0 is the node's own H, tokens 1 to K are its shells, and the last is the global one.
        If the settings leave that out, so does this.
        """
        if not self._arrays.parts:
            raise InputError(f"{self._url} has no shell tokens. Precompute without --task link.")
        if self._dataset.timeline:
            raise InputError(
                f"The labels of {self._url} have times, so a node has no one set of shells. Read "
                "any groups shells.sN.zarr, or precompute with --as-of and no --label-time-column."
            )
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        nodes = self._dataset.ids.find([ids] if isinstance(ids, str) else ids, self._url)
        if len(absent := nodes[~self._arrays.holds(nodes)]):
            raise InputError(
                f"{self._url} has no tokens for {len(absent):,} of these nodes, such as "
                f"{self._dataset.ids.take(absent[:1])[0]!r}. Run satg precompute into it again, "
                "with --score all or a file of their ids: it computes only what is missing."
            )
        with recheck_on_damage(part.folder.url for part in self._arrays.parts):
            *means, counts = self._arrays.take(
                nodes, [*range(len(self._arrays.parts[0].means)), -1]
            )
        return np.stack(means, axis=1, dtype=np.float32), counts

    def _open_parts(self, first: str) -> tuple[TokenPart, ...]:
        """Open the first stage of shells, and those that the same recipe added to it."""
        recipe, parts = open_stage(self._url, first)[1].facts.get("recipe"), []
        for name in part_names(first):
            manifest = Manifest.read(f"{self._url}/{name}.zarr")
            if not (manifest and manifest.complete and manifest.facts.get("recipe") == recipe):
                break
            parts.append(TokenPart.open(*open_stage(self._url, name), self._dataset.graph.keys))
        return tuple(parts)
