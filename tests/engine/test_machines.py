"""Processors and installs unlike the one that runs the tests, each in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import satg_scale

CONVERT = """
import sys
import numpy as np
from numba import njit
from satg_scale.kernels.simd import combine, load_tile, narrow, store_tile, widen

@njit
def convert(halves, singles, wide, sums, short, lanes):
    for row in range(len(halves)):
        tile = load_tile(halves, row, 0, lanes)
        store_tile(sums, row, 0, combine(load_tile(sums, row, 0, lanes), tile))
        for column in range(32):
            wide[row, column] = widen(halves[row, column])
    for i in range(len(singles)):
        short[i] = narrow(singles[i])

halves = np.arange(2**16, dtype=np.uint16).reshape(-1, 32)
ties = np.arange(2**20, dtype=np.uint32) << 12  # every float16, and halfway to the next
singles = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
wide, sums = np.zeros((2, *halves.shape), np.float32)
short = np.empty(len(singles), np.uint16)
convert(halves, singles, wide, sums, short, (0,) * 32)
np.savez(sys.argv[1], halves=halves, singles=singles, wide=wide, sums=sums, short=short)
"""


def python(program, *arguments, cwd, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="F16C is an extension of x86")
def test_float16_has_the_same_bits_without_f16c(tmp_path):
    python(CONVERT, "generic", cwd=tmp_path, NUMBA_CPU_NAME="generic")
    python(CONVERT, "host", cwd=tmp_path)
    generic, host = np.load(tmp_path / "generic.npz"), np.load(tmp_path / "host.npz")
    for name in ("wide", "sums", "short"):
        assert generic[name].tobytes() == host[name].tobytes(), name
    with np.errstate(all="ignore"):
        rounded = generic["singles"].astype(np.float16)
    assert np.array_equal(generic["short"].view(np.float16), rounded, equal_nan=True)
    assert np.array_equal(generic["wide"], generic["halves"].view(np.float16), equal_nan=True)


def test_a_read_only_install_without_a_home_on_a_processor_that_llvm_cannot_describe(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    package = tmp_path / "satg_scale"
    shutil.copytree(satg_scale.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (temp := tmp_path / "temp").mkdir()
    program = """
import llvmlite.binding, numpy as np

def fail():
    raise RuntimeError("failed to get host cpu features.")

llvmlite.binding.get_host_cpu_features = fail
import satg_scale.pipeline.estimate
from satg_scale.kernels import half
print(half.__file__, half.to_float16(np.array([1.5]))[0])
"""
    file, value = python(program, cwd=tmp_path, HOME=os.devnull, TMPDIR=str(temp)).split()
    assert Path(file).is_relative_to(package) and value == "1.5"
    assert not list(temp.iterdir())
