"""Each node's key, a stable hash of its id's text, and the random draws that follow from it.

Stored tokens and saved models depend on these exact bits, so they can never change.
"""

import numpy as np
from numba import njit


def hash_strings(offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
    """Hash each run of UTF-8 bytes with 64-bit FNV-1a, and then with SplitMix64's finaliser."""
    return _splitmix64(_fnv1a(offsets, text))


def draws(keys: np.ndarray, purpose: str, *numbers: int) -> np.ndarray:
    """Return 64 random bits for each key, independent across purposes, seeds and rounds."""
    text = np.frombuffer(" ".join(map(str, (purpose, *numbers))).encode(), np.uint8)
    return _splitmix64(keys ^ hash_strings(np.array([0, len(text)]), text))


def further_draws(first: np.ndarray, count: int) -> np.ndarray:
    """Return the next `count` values of the SplitMix64 stream from each draw, as columns."""
    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return _splitmix64((first[:, None] + steps).reshape(-1)).reshape(len(first), count)


@njit(cache=True, nogil=True)
def _fnv1a(offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            value = (value ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
        hashes[i] = value
    return hashes


@njit(cache=True, nogil=True)
def _splitmix64(values: np.ndarray) -> np.ndarray:
    for i in range(len(values)):
        value = values[i]
        value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        values[i] = value ^ (value >> np.uint64(31))
    return values
