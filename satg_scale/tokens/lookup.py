"""Reading stored tokens by id."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from satg_scale.graph import Dataset
from satg_scale.store import stored
from satg_scale.store.output import store_settings
from satg_scale.tokens.family import TokenArrays


class StoredTokens:
    """The shell tokens of a precomputed folder."""

    def __init__(self, url: str) -> None:
        store_settings(url)
        folder, manifest = stored(url, "shells")
        self._url, self._dataset = url, Dataset.open(url)
        self.methods: list[str] = manifest.facts["methods"]
        """For each hop from 1, "exact" or "sketch"."""
        self._arrays = TokenArrays.open("shells", folder, len(self.methods) + 2)

    @property
    def description(self) -> dict[str, Any]:
        """The `graph` as metrics.json describes it, and the `methods`."""
        return {"graph": self._dataset.description, "methods": self.methods}

    def shells(self, ids: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The means (ids, K + 2, width) and counts (ids, K + 2) of these nodes' tokens, as float32.

        Token 0 is the node's own H, tokens 1 to K are its shells, and the last is the global one.
        """
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        rows = self._dataset.ids.find([ids] if isinstance(ids, str) else ids, self._url)
        arrays = self._arrays
        assert arrays.count is not None
        mean = np.stack([plane.take(rows) for plane in arrays.planes], axis=1, dtype=np.float32)
        return mean, arrays.count.take(rows)
