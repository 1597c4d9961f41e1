"""What the generators share: checking the size and the folder, and writing into it."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from satg_scale.data.inputs import absolute, exists, file_system, names_in
from satg_scale.data.readers.ogb import SYNTHETIC_MARK
from satg_scale.data.readers.ogb_layouts import NODE_COUNT
from satg_scale.errors import InputError
from satg_scale.store import files


def chosen_size(nodes: int | None, default: int, least: int, most: int) -> int:
    if nodes is not None and not least <= nodes <= most:
        raise InputError(f"--nodes is {nodes:,}. Choose from {least:,} to {most:,}.")
    return default if nodes is None else nodes


def write_example(out: str, contents: Mapping[str, pa.Table | str]) -> None:
    """Write tables as CSV or Parquet, and texts as they are, unless one of the files is there."""
    urls = {f"{absolute(out)}/{name}": content for name, content in contents.items()}
    if taken := [url for url in urls if exists(url)]:
        raise InputError(f"{taken[0]} already exists. Choose another --out, or move it away.")
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for url, content in urls.items():
        try:
            with files.writing(url) as file:
                if isinstance(content, str):
                    file.write(content.encode())
                elif url.endswith(".parquet"):
                    pq.write_table(content, written := pa.BufferOutputStream())
                    file.write(written.getvalue().to_pybytes())
                else:
                    pyarrow.csv.write_csv(content, file, plain)
        except OSError as error:
            raise InputError(f"{url} cannot be written ({error}). Choose another --out.") from error


def start_ogb_folder(out: str, split: str, note: str) -> None:
    """Mark a new, empty or unfinished folder as synthetic. Writing its node count finishes it."""
    unfinished = exists(f"{out}/raw/{SYNTHETIC_MARK}") and not exists(f"{out}/raw/{NODE_COUNT}")
    with file_system(out) as (fs, root):
        if (fs.isfile(root) or names_in(out)) and not unfinished:
            raise InputError(f"{out} already holds files. Choose a new or empty folder.")
        fs.makedirs(f"{root}/raw", exist_ok=True)
        fs.pipe_file(f"{root}/raw/{SYNTHETIC_MARK}", note.encode())
        fs.pipe_file(f"{root}/RELEASE_v1.txt", note.encode())  # ogb wants this and processed/
        for folder in ("processed", f"split/{split}"):
            fs.makedirs(f"{root}/{folder}", exist_ok=True)
