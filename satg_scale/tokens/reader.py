"""Reading stored tokens by id."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from satg_scale.errors import InputError
from satg_scale.store.workspace import read_index, stored
from satg_scale.tokens.dataset import Dataset
from satg_scale.tokens.family import TokenArrays


class StoredTokens:
    """The shell tokens of a precomputed folder."""

    def __init__(self, url: str) -> None:
        if not read_index(url).get("store"):
            raise InputError(f"{url} holds no finished tokens. Run satg precompute to its end.")
        folder, manifest = stored(url, "shells")
        self._url, self._ids = url, Dataset.open(url).ids
        self.methods: list[str] = manifest.facts["methods"]
        """For each hop from 1, "exact" or "sketch"."""
        self._arrays = TokenArrays.open("shells", folder, len(self.methods) + 2)

    def shells(self, ids: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The means (ids, K + 2, width) and counts (ids, K + 2) of these nodes' tokens, as float32.

        Token 0 is the node's own H, tokens 1 to K are its shells, and the last is the global one.
        """
        if hasattr(ids, "tolist"):
            ids = ids.tolist()
        rows, arrays = (
            self._ids.find([ids] if isinstance(ids, str) else ids, self._url),
            self._arrays,
        )
        assert arrays.count is not None
        mean = np.stack([plane.take(rows) for plane in arrays.planes], axis=1, dtype=np.float32)
        return mean, arrays.count.take(rows)
