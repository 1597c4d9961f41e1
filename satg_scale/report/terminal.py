"""Progress on standard error: a bar a stage on a terminal, plain lines in a pipe or a job log."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

_LINE_SECONDS = 15
_TITLE = 20


def size(count: float) -> str:
    """A number of bytes, for people."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit != "GiB" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"


class Terminal:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.live = sys.stderr.isatty() and not quiet
        self.progress = Progress(
            TextColumn(f"  {{task.description:<{_TITLE}}}", markup=False),
            BarColumn(),
            TextColumn("{task.percentage:3.0f}%"),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.fields[note]}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=600,
            redirect_stdout=False,
        )

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True)

    def bar(self, title: str) -> "Bar":
        return Bar(self, title)


class Bar:
    """One stage's progress, as a share from 0 to 1."""

    def __init__(self, terminal: Terminal, title: str) -> None:
        self._terminal, self._title = terminal, title
        self.started = self._said = time.monotonic()
        self._first: tuple[float, float] | None = None  # the pace leaves out start-up and resuming
        self._task: TaskID | None = None
        if terminal.live:
            self._task = terminal.progress.add_task(title, total=1, note="")
            terminal.progress.start()

    def show(self, share: float, note: str = "") -> None:
        now, share = time.monotonic(), min(share, 1)
        self._first = self._first or (now, share)
        if self._task is not None:
            self._terminal.progress.update(self._task, completed=share, note=note)
        elif now - self._said >= _LINE_SECONDS and 0 < share < 1:
            self._said = now
            line = f"  {self._title:<{_TITLE}}{share:.0%}"
            if share > self._first[1]:
                left = (1 - share) * (now - self._first[0]) / (share - self._first[1])
                line += f", {duration(left)} left"
            self._terminal.say(f"{line}  {note}".rstrip())

    def close(self, finished: bool) -> None:
        progress = self._terminal.progress
        if self._task is not None:
            progress.remove_task(self._task)
            if not progress.tasks:
                progress.stop()
        if finished:
            spent = duration(time.monotonic() - self.started)
            self._terminal.say(f"  {self._title:<{_TITLE}}done in {spent}")
