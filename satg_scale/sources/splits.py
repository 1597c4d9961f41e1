"""Splits that come with the data, as masks or lists of rows, and split files."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from satg_scale.errors import InputError
from satg_scale.sources import checks
from satg_scale.sources.archive import Archive
from satg_scale.sources.base import SPLITS, TEST, TRAIN, VALID
from satg_scale.sources.gzip_csv import read_column
from satg_scale.sources.inputs import absolute, names_in

CODES = np.array([TRAIN, VALID, TEST], np.int8)


def from_masks(masks: Sequence[np.ndarray | None], nodes: int, where: str) -> np.ndarray | None:
    """Split codes from train, valid and test masks, each (nodes,), (nodes, splits) or None."""
    given = {code: mask for code, mask in zip(CODES, masks, strict=True) if mask is not None}
    if not given:
        return None
    width = max(mask.size // nodes for mask in given.values())
    codes = np.zeros((nodes, width), np.int8)
    for code, mask in given.items():
        if mask.shape not in ((nodes,), (nodes, 1), (nodes, width)) or (mask != (mask > 0)).any():
            raise InputError(
                f"The {SPLITS[code]} mask of {where} holds {mask.dtype} in shape {mask.shape}. "
                f"Give one true or false value for each of the {nodes:,} nodes."
            )
        chosen = np.broadcast_to(mask.reshape(nodes, -1) > 0, codes.shape)
        _refuse_repeats(np.nonzero(chosen & (codes > 0))[0], where)
        codes[chosen] = code
    return codes


def ogb_split_files(folder: str) -> list[str]:
    return [f"{folder}/{SPLITS[code]}.csv.gz" for code in CODES]


def from_ogb_folder(folder: str, nodes: int) -> np.ndarray:
    """One column of split codes, from a folder such as split/time."""
    parts = [
        checks.rows_within(read_column(url, np.int64), nodes, url)
        for url in ogb_split_files(folder)
    ]
    rows = np.concatenate(parts)
    _refuse_repeats(np.flatnonzero(np.bincount(rows) > 1), folder)
    codes = np.zeros(nodes, np.int8)
    codes[rows] = np.repeat(CODES, [len(part) for part in parts])
    return codes


def read_split_file(url: str) -> tuple[pa.Array, np.ndarray]:
    """The ids, as text, and the split codes that an npz or an OGB split folder lists."""
    url = absolute(url)
    if names_in(url):
        parts = [read_column(file, np.int64) for file in ogb_split_files(url)]
    else:
        archive = Archive(url)
        valid = "val" if "val" in archive and "valid" not in archive else "valid"
        parts = [_listed_ids(archive, name) for name in ("train", valid, "test")]
    ids = pa.concat_arrays([pa.array(part).cast(pa.string()) for part in parts])
    return ids, np.repeat(CODES, [len(part) for part in parts])


def _listed_ids(archive: Archive, name: str) -> np.ndarray:
    ids = archive.load(name)
    if ids.size and (ids.dtype.kind not in "iuUS" or ids.shape[1:] not in ((), (1,))):
        raise InputError(
            f"{archive.where(name)} holds {ids.dtype} in shape {ids.shape}. Save a flat list of "
            "ids, as integers or text; np.flatnonzero turns a mask into one."
        )
    return ids.reshape(-1)


def _refuse_repeats(rows: np.ndarray, where: str) -> None:
    if rows.size:
        raise InputError(
            f"The split of {where} lists some nodes twice, such as {checks.examples(rows)}. "
            "List each node once, under train, valid or test."
        )
