"""Telling a file's format, and handing those other than text and Parquet to their own libraries."""

import io
import re

import numpy as np
import pyarrow as pa

from satg_scale.data.inputs import PACKED, unpacked
from satg_scale.errors import InputError
from satg_scale.store.parquet import owned_copy

EMPTY, TEXT, PARQUET = "empty", "text", "Parquet"
MATRIX_MARKET = "Matrix Market"
_NUMPY = "NumPy"
_ARROW = "Arrow"
_ORC = "ORC"
_JSON = "JSON lines"

_EXPORT = "Export it as CSV or Parquet."
_EDGE_LIST = "Export its edges and nodes as CSV, as with NetworkX's to_pandas_edgelist."
_ARRAYS = "Save its arrays with numpy.savez, and give that file as SOURCE."
_DATABASE = "Name its tables in a TOML file, which satg schema writes for you."
_READ = {
    rb"PAR1\x15": PARQUET,
    rb"(?i)%%?MatrixMarket": MATRIX_MARKET,
    rb"\x93NUMPY": _NUMPY,
    rb"ARROW1\0": _ARROW,
    rb"ORC[\0-\x08\n\x0b-\x1f]": _ORC,
}
_SUFFIXES = {"parquet": PARQUET, "orc": _ORC, "jsonl": _JSON, "ndjson": _JSON}
_REFUSED = [  # suffixes, first bytes, name, fix
    ("mat", rb"MATLAB \d", "a MATLAB file", _ARRAYS),
    ("h5 hdf5 h5ad", rb"\x89HDF", "an HDF5 file", _ARRAYS),
    ("pt pth pkl pickle gpickle", rb"\x80[\x02-\x05]", "a pickle, which could run code", _ARRAYS),
    ("npz", None, "a NumPy archive", "Give it as SOURCE, without --edges."),
    ("graphml", None, "a GraphML file", _EDGE_LIST),
    ("gexf", None, "a GEXF file", _EDGE_LIST),
    ("gml", rb"graph\s*\[", "a GML file", _EDGE_LIST),
    ("dot gv", rb"(strict )?(di)?graph\b[^\n,]*\{\s", "a Graphviz file", _EDGE_LIST),
    ("", rb"(?i)\*vertices\s", "a Pajek file", _EDGE_LIST),
    ("", rb"(c( .*)?\n)*p (sp|edge) \d+ \d+", "a DIMACS file", _EDGE_LIST),
    ("adjlist", None, "an adjacency list", _EDGE_LIST),
    ("xml", rb"<\?xml", "an XML file", _EXPORT),
    ("json", rb'\[\s*\{\s*"|\{\s*"[^"]*"\s*:', "a JSON document", _EXPORT),
    ("xlsx xlsm ods", rb"\xd0\xcf\x11\xe0", "a spreadsheet workbook", _EXPORT),
    ("rds rda rdata", None, "an R data file", _EXPORT),
    ("dta sav sas7bdat", None, "a Stata, SPSS or SAS file", _EXPORT),
    ("avro", rb"Obj\x01", "an Avro file", _EXPORT),
    ("duckdb", rb"(?s)SQLite format|.{8}DUCK[\0-\x7f]\0", "a database", _DATABASE),
    ("tar tgz 7z rar", None, "an archive", "Unpack it, and name the table."),
    ("lz4 snappy deflate", None, "compressed in a way that is not read", "Unpack it."),
]


def format_of(url: str) -> str:
    """Return a file's format, by its first bytes and suffix, or refuse it by name."""
    name = re.sub(PACKED, "", url.lower()).rpartition("/")[2]
    suffix = name.rpartition(".")[2] if "." in name else ""
    with unpacked(url) as file:
        start = file.read(512)
    if not start:
        return EMPTY
    if suffix == "json" and re.match(rb"\{.*\}\r?\n\{", start):  # Spark's name for JSON lines
        return _JSON
    for signature, kind in _READ.items():
        if re.match(signature, start):
            return kind
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    for suffixes, magic, what, fix in _REFUSED:
        if suffix in suffixes.split() or (magic and re.match(magic, start)):
            raise InputError(f"{url} is {what}, and cannot be read as a table. {fix}")
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise InputError(f"{url} is compressed. End its name in .gz, .xz, .zst or .zip to match.")
    return TEXT


def load(url: str, kind: str, role: str, both_ways: bool = False) -> pa.Table:
    """Read a whole file. With `both_ways`, a symmetric matrix keeps both triangles."""
    if kind in (MATRIX_MARKET, _NUMPY) and role != "edges":
        raise InputError(
            f"{url} is a {kind} file, which has no ids and is read only as --edges. {_ARRAYS}"
        )
    with unpacked(url) as file:
        data = owned_copy(file.read())
        if kind == MATRIX_MARKET:
            return _matrix_market(url, data, both_ways)
        if kind == _NUMPY:
            return _edge_array(url, np.load(data, allow_pickle=False))
        from pyarrow import json, orc

        readers = {_JSON: json.read_json, _ORC: orc.read_table}
        return readers[kind](data) if kind in readers else pa.ipc.open_file(data).read_all()


def is_symmetric(url: str) -> bool:
    """Return whether this is a Matrix Market file that lists only one triangle."""
    with unpacked(url) as file:
        return bool(re.match(rb"(?i)%%?MatrixMarket.*(symmetric|hermitian)", file.read(512)))


def is_square(url: str) -> bool:
    """Return whether a Matrix Market file has as many rows as columns."""
    with unpacked(url) as file:
        sizes = re.search(rb"(?m)^[ \t]*(\d+)[ \t]+(\d+)", file.read(2**20))
    return sizes is None or sizes[1] == sizes[2]


def _matrix_market(url: str, data: pa.BufferReader, both_ways: bool) -> pa.Table:
    """Return the entries as edges. The ids are the file's own, which count from 1."""
    from scipy import sparse
    from scipy.io import mminfo, mmread

    text = re.sub(rb"^%(?!%)", b"%%", data.read(), count=1)  # some collections write one %
    symmetry = mminfo(io.BytesIO(text))[-1]
    matrix = sparse.coo_array(mmread(io.BytesIO(text), spmatrix=False))
    if symmetry != "general" and not both_ways:  # SciPy adds the mirror image
        matrix = sparse.tril(matrix)
    return pa.table({"source": matrix.row + 1, "target": matrix.col + 1})


def _edge_array(url: str, array: np.ndarray) -> pa.Table:
    if array.ndim != 2 or 2 not in array.shape or array.shape == (2, 2):
        raise InputError(
            f"{url} is a NumPy array of shape {array.shape}. Edges have the shape (2, E) or "
            "(E, 2), where E is not 2: that could be read both ways."
        )
    source, target = array if len(array) == 2 else array.T
    return pa.table({"source": source, "target": target})
