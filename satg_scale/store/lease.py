"""One run at a time in a folder. A lease has a heartbeat, so it needs no process ids or clocks."""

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
BEAT_SECONDS = 1.0
LAPSE_SECONDS = 15.0
_OPENING = b'{"owner"'


class Lease:
    """Held from `acquire` to `release`. A lease that stops changing belongs to a dead run."""

    def __init__(self, folder: str) -> None:
        self.folder, self.url = folder, f"{folder}/{LEASE}"
        self.owner = uuid.uuid4().hex
        self._beats = 0
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def acquire(self, say: Callable[[str], None]) -> None:
        try:
            files.create(self.url, self._text())
        except StoreError:  # servers word their refusals differently, so look
            if not files.exists(self.url):
                raise
            if not _OPENING.startswith((self._read() or b"")[: len(_OPENING)].rstrip(b"\0")):
                raise InputError(
                    f"{self.folder} already holds {LEASE}, which satg did not write and would "
                    "replace. Move that away, or choose another --out."
                ) from None
            say(f"Waiting up to {LAPSE_SECONDS:.0f} s to see if another run is using {self.folder}")
            self._outwait()
        self._heart.start()

    def check(self) -> None:
        """Stop a run that stalled for so long that another took its folder."""
        if not self._held():
            raise StoreError(f"Another run has taken over {self.folder}, so this one stops.")

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        with suppress(StoreError):
            self.check()
            files.remove(self.url)

    def _outwait(self) -> None:
        seen, deadline = self._read(), time.monotonic() + LAPSE_SECONDS
        while (now := self._read()) is not None and now == seen and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
        if now in (seen, None):
            files.write(self.url, self._text())
            time.sleep(BEAT_SECONDS)  # of two runs that take over together, the later write wins
            if self._held():
                return
        raise InputError(
            f"Another run is using {self.folder}. Wait for it to end, or choose another --out."
        )

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(StoreError):  # a short outage need not end the run
                self.check()
                self._beats += 1
                files.write(self.url, self._text())

    def _text(self) -> bytes:
        record = {"owner": self.owner, "host": socket.gethostname(), "beats": self._beats}
        return json.dumps(record).encode()

    def _held(self) -> bool:
        return self.owner.encode() in (self._read() or b"")

    def _read(self) -> bytes | None:
        """Empty while its first owner is writing it, and None if there is no lease."""
        try:
            return files.read(self.url)
        except FileNotFoundError:
            return None
