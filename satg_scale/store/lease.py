"""A lease lets only one run at a time write to a folder.

It is a file with a heartbeat, so it needs neither process ids nor clocks that agree.
"""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from satg_scale.errors import InputError, StoreError
from satg_scale.store import files

LEASE = "satg.lease"
BEAT_SECONDS = 2.5  # Some object stores allow one write a second to a name.
LAPSE_SECONDS = 15.0
_PREFIX = b'{"owner"'


class Lease:
    """A lease is held from `acquire` to `release`. One that stops changing is a dead run's."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.url = f"{folder}/{LEASE}"
        self.owner = uuid.uuid4().hex
        self._beats = 0
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def acquire(self, say: Callable[[str], None]) -> None:
        try:
            files.create(self.url, self._text())
        except StoreError:  # Servers word their refusals differently, so look for the file.
            if not files.exists(self.url):
                raise
            start = (self._read() or b"")[: len(_PREFIX)]
            if not _PREFIX.startswith(start.rstrip(b"\0")):  # A crash can leave zeros.
                raise InputError(
                    f"{self.folder} already holds {LEASE}, which satg did not write and would "
                    "replace. Move that away, or choose another --out."
                ) from None
            say(f"Waiting up to {LAPSE_SECONDS:.0f} s to see if another run is using {self.folder}")
            self._take_over()
        self._heartbeat.start()

    def check(self) -> None:
        """Stop a run that stalled for so long that another took its folder."""
        if not self._is_held():
            raise StoreError(f"Another run has taken over {self.folder}, so this one stops.")

    def release(self) -> None:
        self._released.set()
        self._heartbeat.join()
        with suppress(StoreError):
            self.check()
            files.remove(self.url)

    def _take_over(self) -> None:
        """Take the lease once it is released or has lapsed. Refuse if its heartbeat goes on."""
        seen = self._read()
        deadline = time.monotonic() + LAPSE_SECONDS
        while (now := self._read()) is not None and now == seen and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
        if now in (seen, None):
            files.write(self.url, self._text())
            time.sleep(BEAT_SECONDS)  # If two runs take over together, the later write wins.
            if self._is_held():
                return
        raise InputError(
            f"Another run is using {self.folder}. Wait for it to end, or choose another --out."
        )

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(StoreError):  # A short outage need not end the run.
                self.check()
                self._beats += 1
                files.write(self.url, self._text())

    def _text(self) -> bytes:
        record = {"owner": self.owner, "host": socket.gethostname(), "beats": self._beats}
        return json.dumps(record).encode()

    def _is_held(self) -> bool:
        return self.owner.encode() in (self._read() or b"")

    def _read(self) -> bytes | None:
        """Return the lease's text, or None. It is empty while its first owner is writing it."""
        try:
            return files.read(self.url)
        except FileNotFoundError:
            return None
