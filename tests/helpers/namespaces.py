"""Linux namespaces of a test's own: a small disk, or a host that sees other files."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

needs_namespaces = pytest.mark.skipif(
    subprocess.run("unshare --mount --net true", shell=True, capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)


@dataclass
class Namespace:
    pid: int
    prefix: tuple  # runs a command inside

    def run(self, *command):
        subprocess.run([*self.prefix, *map(str, command)], check=True)

    def mount_disk(self, folder, size):
        """An empty tmpfs over a folder. Returns the path by which the outside sees it."""
        self.run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
        return Path(f"/proc/{self.pid}/root{folder}")


@contextmanager
def namespace(*kinds):
    """Mounts of its own, and any further `kinds`, such as "--net"."""
    kinds, pipe = ("--mount", *kinds), subprocess.PIPE
    command = ["unshare", *kinds, "sh", "-c", "echo; exec cat"]  # lasts until its input closes
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        yield Namespace(holder.pid, ("nsenter", f"--target={holder.pid}", "--wd=.", *kinds))
