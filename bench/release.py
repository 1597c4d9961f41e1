"""An earlier commit's package, to run beside this one."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "40e90fe"


def checkout(commit=RELEASE):
    """Kept under runs/, so that its kernels stay compiled."""
    folder = ROOT / "runs" / f"release-{commit}"
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", commit, "satg_scale"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def satg(tree, *arguments):
    """The seconds that a command of that tree takes, from start to exit."""
    command, start = [sys.executable, "-m", "satg_scale", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}, check=True)
    return time.perf_counter() - start
