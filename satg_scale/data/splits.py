"""Splits that come with the data, as masks or lists of rows, and split files."""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data import checks
from satg_scale.data.archive import Archive
from satg_scale.data.base import SPLITS, TEST, TRAIN, VALID
from satg_scale.data.gzip_csv import read_column
from satg_scale.data.inputs import absolute, names_in, reading
from satg_scale.errors import InputError

CODES = np.array([TRAIN, VALID, TEST], np.int8)
SPLIT_DICT = "split_dict.pt"  # as ogb's DatasetSaver writes it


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


def ogb_split_files(folder: str, node_type: str | None = None) -> list[str]:
    if SPLIT_DICT in names_in(folder):  # ogb's own loader prefers it too
        return [f"{folder}/{SPLIT_DICT}"]
    within = f"{folder}/{node_type}" if node_type else folder
    return [f"{within}/{SPLITS[code]}.csv.gz" for code in CODES]


def from_ogb_folders(
    folders: Sequence[str], nodes: int, node_type: str | None = None
) -> np.ndarray | None:
    """A column of split codes for each folder."""
    columns = [from_ogb_folder(folder, nodes, node_type) for folder in folders]
    return np.stack(columns, axis=1) if columns else None


def from_ogb_folder(folder: str, nodes: int, node_type: str | None = None) -> np.ndarray:
    """One column of split codes, from a folder such as split/time."""
    lists = _ogb_lists(folder, node_type)
    parts = [checks.rows_within(ids, nodes, url, node_type) for url, ids in lists]
    rows = np.concatenate(parts)
    _refuse_repeats(np.flatnonzero(np.bincount(rows) > 1), folder)
    codes = np.zeros(nodes, np.int8)
    codes[rows] = np.repeat(CODES, [len(part) for part in parts])
    return codes


def read_split_file(url: str) -> tuple[pa.Array, np.ndarray]:
    """The ids, as text, and the split codes that an npz or an OGB split lists."""
    url = absolute(url)
    if names_in(url):
        parts = [ids for _, ids in _ogb_lists(url)]
    elif url.lower().endswith(".pt"):
        parts = _saved_lists(url)
    else:
        archive = Archive(url)
        valid = "val" if "val" in archive and "valid" not in archive else "valid"
        parts = [_listed_ids(archive, name) for name in ("train", valid, "test")]
    ids = pa.concat_arrays([pa.array(part).cast(pa.string()) for part in parts])
    return ids, np.repeat(CODES, [len(part) for part in parts])


def _ogb_lists(folder: str, node_type: str | None = None) -> list[tuple[str, np.ndarray]]:
    """The train, valid and test ids, each beside the file that lists them."""
    urls = ogb_split_files(folder, node_type)
    if len(urls) == 1:
        return [(urls[0], ids) for ids in _saved_lists(urls[0], node_type)]
    return [(url, read_column(url, np.int64)) for url in urls]


def load_saved(url: str, fix: str) -> Any:
    """A pickle of torch's, which may build tensors and arrays of numbers and nothing else."""
    import torch

    allowed: list[Any] = [np.ndarray, np.dtype]
    allowed += [type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "?efd"]
    for name, example in (("_reconstruct", np.zeros(0)), ("scalar", np.int64(0))):
        build = example.__reduce__()[0]
        allowed += [build, (build, f"numpy.core.multiarray.{name}")]  # its name in NumPy 1
    with reading(url) as file, torch.serialization.safe_globals(allowed):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(
                f"{url} holds more than arrays of numbers, and loading it could run code. {fix}"
            ) from None
        except (RuntimeError, LookupError) as error:
            raise ValueError("torch cannot load it") from error


def _saved_lists(url: str, node_type: str | None = None) -> list[np.ndarray]:
    fix = "Save a dict of 'train', 'valid' and 'test', each a flat array of integer ids."
    saved, parts = load_saved(url, fix), []
    for code in CODES:
        if not isinstance(saved, dict) or SPLITS[code] not in saved:
            raise InputError(f"{url} has no '{SPLITS[code]}'. {fix}")
        ids = saved[SPLITS[code]]
        if isinstance(ids, dict):  # by node type
            if (kind := node_type or (next(iter(ids)) if len(ids) == 1 else None)) not in ids:
                raise InputError(
                    f"'{SPLITS[code]}' in {url} lists the node types {list(ids)}. Save a split of "
                    "the labelled type alone."
                )
            ids = ids[kind]
        ids = np.asarray(ids)
        if ids.size and (ids.dtype.kind not in "iu" or ids.shape[1:] not in ((), (1,))):
            raise InputError(
                f"'{SPLITS[code]}' in {url} holds {ids.dtype} in shape {ids.shape}. {fix}"
            )
        parts.append(ids.reshape(-1) if ids.size else np.zeros(0, np.int64))
    return parts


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
