"""Fingerprints of input files. A local file's is a hash, and a stored object's its own tag."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import NamedTuple

import numpy as np
import xxhash

from satg_scale.data.inputs import file_system
from satg_scale.engine import Progress, in_order
from satg_scale.engine.machine import usable_cpus
from satg_scale.engine.spread import spread
from satg_scale.store.files import is_local

_BLOCK = 2**30  # A longer file's digest is that of its blocks' digests.
_SHARE = 2**28  # A task or thread takes short files until it has about so many bytes.
_LARGE = 2**31  # From so many bytes on, tasks do the hashing, and its progress is shown.
_REQUESTS = 16  # So many files are asked about at once.
_hashed: ContextVar[tuple[dict[str, str], Progress | None]] = ContextVar("hashed")


class _Block(NamedTuple):
    url: str
    start: int
    size: int


def fingerprint_files(urls: Iterable[str]) -> str:
    """Return a digest of the files' contents, in order. Their names and times play no part."""
    known, progress = _hashed.get(({}, None))
    wanted, blocks = list(urls), list[_Block]()
    new = [url for url in dict.fromkeys(wanted) if url not in known]
    for url, found in zip(new, in_order(_tag_or_blocks, new, _REQUESTS), strict=True):
        if isinstance(found, str):
            known[url] = found
        else:
            blocks += found
    known |= _hash_files(blocks, progress) if blocks else {}
    return _joined([known[url] for url in wanted])


@contextmanager
def hashing(digests: dict[str, str], progress: Progress | None = None) -> Iterator[None]:
    """Within the block, a file is hashed only if `digests` lacks it, and is then added there."""
    token = _hashed.set((digests, progress))
    try:
        yield
    finally:
        _hashed.reset(token)


def _tag_or_blocks(url: str) -> str | list[_Block]:
    with file_system(url) as (fs, path):
        if not is_local(fs):
            return str(fs.checksum(path))
        size = os.path.getsize(path)
    return [_Block(url, at, min(size - at, _BLOCK)) for at in range(0, max(size, 1), _BLOCK)]


def _hash_files(blocks: list[_Block], progress: Progress | None) -> dict[str, str]:
    starts = np.cumsum([0, *(block.size for block in blocks)]).tolist()
    grouped = groupby(zip(starts, blocks, strict=False), lambda pair: pair[0] // _SHARE)
    shares = [[block for _, block in group] for _, group in grouped]
    urls, is_large = list(dict.fromkeys(block.url for block in blocks)), starts[-1] >= _LARGE
    results = spread(_hash_blocks, shares, is_large, urls, usable_cpus())
    name = f"{len(urls):,} files" if urls[1:] else urls[0].rpartition("/")[2]
    bar = progress.bar(f"checking {name} ") if progress and is_large else None
    digests, done = defaultdict(list), 0
    try:
        for share, found in zip(shares, results, strict=True):
            for block, digest in zip(share, found, strict=True):
                digests[block.url].append(digest)
            done += 1
            if bar:
                bar.show(done / len(shares))
    finally:
        if bar:
            bar.close(done == len(shares))
    return {url: _joined(parts) if parts[1:] else parts[0] for url, parts in digests.items()}


def _hash_blocks(blocks: list[_Block]) -> list[str]:
    digests = []
    for url, start, size in blocks:
        digest = xxhash.xxh3_128()
        with file_system(url) as (_, path), open(path, "rb") as file:
            file.seek(start)
            for at in range(0, size, 2**20):
                digest.update(file.read(min(size - at, 2**20)))
        digests.append(digest.hexdigest())
    return digests


def _joined(digests: list[str]) -> str:
    return xxhash.xxh3_128_hexdigest(" ".join(digests).encode())
