"""The command line as a process that a test can watch and signal."""

import os
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from ray_nodes import family, kill, running, wait_for


@dataclass
class Driver:
    process: object
    log: Path
    seen: set = field(default_factory=set)  # itself and its descendants, which may outlive it

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, what):
        """Wait for something to happen while the command runs."""
        value = wait_for(lambda: condition() or self.process.poll() is not None, what, 300)
        assert self.process.poll() is None, f"it ended before {what}:\n{self.output}"
        self.seen.update(family(self.process.pid))
        return value

    def ends(self, *statuses):
        status = self.process.wait(600)
        assert status in statuses, f"status {status}:\n{self.output}"
        assert "Traceback" not in self.output, self.output
        return status

    def survivors(self):
        return [process for process in self.seen if _title(process)]


def titled(pid, title):
    """The descendants of a process that Ray has given this title."""
    return [process for process in family(pid) if _title(process).startswith(title)]


def _title(process):
    with suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline()) if process.is_running() else ""
    return ""


@contextmanager
def satg(*arguments, environment=None, prefix=()):
    """Start `satg`. Whatever is left of it at the end is killed and cleared away."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        variables = {**os.environ, "TMPDIR": temp, **(environment or {})}
        command, log = [*prefix, sys.executable, "-m", "satg_scale", *arguments], Path(temp, "log")
        with running(command, variables, log) as process:
            driver = Driver(process, log)
            try:
                yield driver
            finally:
                kill(driver.seen)


def finish(*arguments, status=0, **options):
    """Run `satg` to its end, and return what it printed."""
    with satg(*arguments, **options) as driver:
        driver.ends(status)
        return driver.output
