"""Copying a text table with a task for each part, or for each piece of a long part."""

import re
import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate, islice, pairwise
from operator import call
from pathlib import Path
from typing import NamedTuple

from satg_scale.data.inputs import PACKED, bytes_in, size_of
from satg_scale.data.readers.tables.files.lines import Copy, Header, copy_rows
from satg_scale.engine import in_threads
from satg_scale.engine.machine import usable_cpus
from satg_scale.engine.spread import spread
from satg_scale.errors import InputError
from satg_scale.settings import TableOptions

_LARGE = 2**29  # Tasks copy a table of more bytes than this, which no small graph has.
_PIECE = 2**25
_LINE = 2**18  # A file with a longer line at a cut is left whole.


class Part(NamedTuple):
    url: str
    header: Header
    path: Path  # This is where its copy goes.


def copy_parts(parts: list[Part], options: TableOptions) -> Iterator[Copy]:
    """Yield the copy of each part.

    A long part is cut at line ends. If a cut turns out to lie within a quoted cell, or a piece is
    refused, the part is copied again as a whole.
    """
    sizes = [size_of(part.url) for part in parts]
    is_large = sum(sizes) > _LARGE
    spans = [
        _spans(part.url, size, options) if is_large else []
        for part, size in zip(parts, sizes, strict=True)
    ]
    calls = [
        partial(_copy_piece, part, options, span) if span else _whole(part, options)
        for part, of_part in zip(parts, spans, strict=True)
        for span in of_part or [range(0)]
    ]
    with closing(spread(call, calls, is_large and len(calls) > 1, files=None)) as copies:
        for part, of_part in zip(parts, spans, strict=True):
            made = list(filter(None, islice(copies, len(of_part) or 1)))
            if not of_part:
                yield made[0]
            elif len(made) == len(of_part) and not any(each.quoting.ends_in_cell for each in made):
                yield _joined(made, part.path)
            else:
                for span in of_part:
                    _piece_path(part, span).unlink(missing_ok=True)
                yield _whole(part, options)()


def _spans(url: str, size: int, options: TableOptions) -> list[range]:
    """Return the pieces of a long file, if it is plain UTF-8 and so can be entered at any line."""
    if size < 2 * _PIECE or options.text_encoding or re.search(PACKED, url.lower()):
        return []
    cuts = [0]
    while size - (at := cuts[-1] + _PIECE) >= _PIECE:
        if (end := bytes_in(url, range(at, min(at + _LINE, size))).find(b"\n")) < 0:
            return []
        cuts.append(at + end + 1)
    return [range(start, stop) for start, stop in pairwise([*cuts, size]) if start < stop]


def _whole(part: Part, options: TableOptions) -> partial[Copy]:
    return partial(copy_rows, part.url, part.header, options, part.path)


def _piece_path(part: Part, span: range) -> Path:
    return part.path.with_suffix(f".from-{span.start}")


def _copy_piece(part: Part, options: TableOptions, span: range) -> Copy | None:
    try:
        return copy_rows(part.url, part.header, options, _piece_path(part, span), span=span)
    except InputError:  # What looks wrong may be the inside of a quoted cell.
        return None


def _joined(pieces: list[Copy], path: Path) -> Copy:
    """One file keeps the user's line numbers. Each piece is removed as soon as it is in it."""

    def move(placed: tuple[Copy, int]) -> None:
        piece, start = placed
        with piece.path.open("rb") as source, path.open("r+b") as target:
            target.seek(start)
            shutil.copyfileobj(source, target, 2**20)
        piece.path.unlink()

    path.touch()
    starts = [0, *accumulate(piece.path.stat().st_size for piece in pieces)]
    in_threads(move, zip(pieces, starts, strict=False), usable_cpus())
    whole = Copy(path)
    for piece in pieces:
        whole.comments += piece.comments
        whole.bytes_read += piece.bytes_read
        whole.quoting.add(piece.quoting)
    return whole
