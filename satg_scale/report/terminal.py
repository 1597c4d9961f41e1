"""Progress on standard error: a bar a stage on a terminal, plain lines in a pipe or a job log."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from satg_scale.report.text import duration

_SECONDS_BETWEEN_LINES = 15
_TITLE_WIDTH = 20


class Terminal:
    def __init__(self, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self.live = sys.stderr.isatty() and not quiet
        self.progress = Progress(
            TextColumn(f"  {{task.description:<{_TITLE_WIDTH}}}", markup=False),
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
        self._terminal = terminal
        self._title = title
        self.started = self._last_line_time = time.monotonic()
        # The pace is measured from the first time and share shown, to leave out start-up.
        self._first: tuple[float, float] | None = None
        self._task: TaskID | None = None
        if terminal.live:
            self._task = terminal.progress.add_task(title, total=1, note="")
            terminal.progress.start()

    def show(self, share: float, note: str = "") -> None:
        now = time.monotonic()
        share = min(share, 1)
        self._first = self._first or (now, share)
        if self._task is not None:
            self._terminal.progress.update(self._task, completed=share, note=note)
        elif now - self._last_line_time >= _SECONDS_BETWEEN_LINES and 0 < share < 1:
            self._last_line_time = now
            line = f"  {self._title:<{_TITLE_WIDTH}}{share:.0%}"
            first_time, first_share = self._first
            if share > first_share:
                left = (1 - share) * (now - first_time) / (share - first_share)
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
            self._terminal.say(f"  {self._title:<{_TITLE_WIDTH}}done in {spent}")
