"""One file from the web, with progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

TIMEOUT_SECONDS = 20


def download(url: str, target: Path) -> None:
    """Raises OSError or HTTPException unless every promised byte arrives."""
    from urllib.request import urlopen

    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, target.open("wb") as file:
        if response.headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page instead of the file")
        size = int(response.headers.get("Content-Length", 0))
        with _progress(f"Downloading {target.name}", size) as show:
            while block := response.read(2**18):
                file.write(block)
                show(file.tell())
        if file.tell() < size:
            raise OSError(f"the connection closed after {file.tell():,} of {size:,} bytes")


@contextmanager
def _progress(title: str, size: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal; elsewhere a line at the start, and at each tenth of a large file."""
    from rich import filesize, progress
    from rich.console import Console

    if sys.stderr.isatty():
        columns = [*progress.Progress.get_default_columns(), progress.DownloadColumn()]
        with progress.Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(title, total=size or None)
            yield lambda done: bar.update(task, completed=done)
        return

    shown, step = 0, max(size // 10, 10**7)

    def line(done: int) -> None:
        nonlocal shown
        if done >= shown + step:
            shown += step
            print(f"{title}: {filesize.decimal(done)} so far", file=sys.stderr, flush=True)

    print(f"{title} ({filesize.decimal(size)})" if size else title, file=sys.stderr, flush=True)
    yield line
