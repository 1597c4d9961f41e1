"""Files that list the ids of a split: an .npz, or the folders and pickles of OGB."""

import pickle
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa

from satg_scale.data.base import SPLITS, TEST, TRAIN, VALID
from satg_scale.data.inputs import absolute, names_in, reading
from satg_scale.data.readers.archive import Archive
from satg_scale.data.readers.gzip_csv import read_column
from satg_scale.errors import InputError

_CODES = np.array([TRAIN, VALID, TEST], np.int8)
SPLIT_DICT = "split_dict.pt"  # as ogb's DatasetSaver writes it
_SAFE_PROTOCOL = 2  # torch's default, and the only one that its safe loader knows in full


def ogb_split_files(folder: str, node_type: str | None = None) -> list[str]:
    if SPLIT_DICT in names_in(folder):  # ogb's own loader prefers it too
        return [f"{folder}/{SPLIT_DICT}"]
    within = f"{folder}/{node_type}" if node_type else folder
    return [f"{within}/{SPLITS[code]}.csv.gz" for code in _CODES]


def read_split_file(url: str) -> tuple[pa.Array, np.ndarray]:
    """Return the ids, as text, and the split codes that an npz or an OGB split lists."""
    url = absolute(url)
    if names_in(url):
        parts = [ids for _, ids in read_ogb_split(url)]
    elif url.lower().endswith(".pt"):
        parts = _saved_lists(url)
    else:
        archive = Archive(url)
        valid = "val" if "val" in archive and "valid" not in archive else "valid"
        parts = [_listed_ids(archive, name) for name in ("train", valid, "test")]
    ids = pa.concat_arrays([pa.array(part).cast(pa.string()) for part in parts])
    return ids, np.repeat(_CODES, [len(part) for part in parts])


def read_ogb_split(folder: str, node_type: str | None = None) -> list[tuple[str, np.ndarray]]:
    """Return the train, valid and test ids, each beside the file that lists them."""
    urls = ogb_split_files(folder, node_type)
    if len(urls) == 1:
        return [(urls[0], ids) for ids in _saved_lists(urls[0], node_type)]
    return [(url, read_column(url, np.int64)) for url in urls]


def load_arrays(url: str, fix: str) -> Any:
    """Load a pickle of torch's, which may build tensors and arrays of numbers and nothing else."""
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
            if (protocol := _pickle_protocol(file)) not in (None, _SAFE_PROTOCOL):
                raise InputError(
                    f"{url} was saved with pickle protocol {protocol}, which torch cannot read "
                    "safely. If you trust the file, load it with torch.load(path, "
                    "weights_only=False), and torch.save it again with no pickle_protocol."
                ) from None
            raise InputError(
                f"{url} holds more than arrays of numbers, and loading it could run code. {fix}"
            ) from None
        except (RuntimeError, LookupError) as error:
            raise ValueError("torch cannot load it") from error


def _pickle_protocol(file: Any) -> int | None:
    """Return the protocol that a file of torch's declares, in either of its formats."""
    is_archive = zipfile.is_zipfile(file)
    file.seek(0)
    if is_archive:
        archive = zipfile.ZipFile(file)
        file = archive.open(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    opcode, protocol = file.read(2)
    return protocol if opcode == pickle.PROTO[0] else None


def _saved_lists(url: str, node_type: str | None = None) -> list[np.ndarray]:
    fix = "Save a dict of 'train', 'valid' and 'test', each a flat array of integer ids."
    saved, parts = load_arrays(url, fix), []
    for code in _CODES:
        if not isinstance(saved, dict) or SPLITS[code] not in saved:
            raise InputError(f"{url} has no '{SPLITS[code]}'. {fix}")
        ids = saved[SPLITS[code]]
        if isinstance(ids, dict):  # by node type
            kind = node_type or (next(iter(ids)) if len(ids) == 1 else None)
            if kind not in ids:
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
