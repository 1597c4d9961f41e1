"""All that can be checked of the path for GPUs without one.

Triton's interpreter runs the kernel on the CPU. It must be chosen before Triton is imported, so
those tests have processes of their own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ray_nodes import start_head

from satg_scale import InputError
from satg_scale.engine import LocalEngine, MemoryModel
from satg_scale.engine.gpu import GpuCheck, choose_devices, pooling_fault
from satg_scale.settings import Resources

TESTS, GIB = Path(__file__).parents[1], 2**30
INTERPRETED = {"TRITON_INTERPRET": "1", "PYTHONPATH": f"{TESTS}/helpers:{TESTS.parent}"}
PRELUDE = """
import sys
from pathlib import Path
import numpy as np
from graphs import communities
from stores import contents
import satg_scale
from satg_scale.engine.gpu import GpuCheck

matrix, features, labels = communities(24, width=40)
out = Path(sys.argv[1])
TOKENS = {"hops": 2, "shells": "sketch", "sketch_size": 8, "pe_dim": 0, "device": "cpu"}

def stored(name, **chosen):
    satg_scale.precompute(matrix, out / name, features=features, **TOKENS | chosen)
    return contents(out / name)
"""
IN_SLICES = """
from satg_scale.engine import local
from satg_scale.engine.gpu import pooling_fault
from satg_scale.kernels.cuda import CudaBlock

assert pooling_fault() == ""
pool, widths = CudaBlock.pool, set()
CudaBlock.pool = lambda block, *given: widths.add(block._table.shape[1]) or pool(block, *given)
local.check_gpu = lambda pools: GpuCheck(6000)  # It has room for 32 columns of two tables.
assert stored("cuda", backend="cuda") == stored("numba", backend="numba")
assert widths == {8, 32, 40}, widths

def scores(backend):
    chosen = {"hops": 0, "walk_hops": 0, "pe_dim": 8, "pe_rounds": 2, "diffusion_hops": 2}
    chosen |= {"head": "trees", "epochs": 1, "backend": backend, "label_rounds": 0}
    satg_scale.run(matrix, out / f"run-{backend}", features=features[:, :8], labels=labels,
                   **TOKENS | chosen)
    names = "encodings.zarr/values", "diffusion.zarr/mean"
    return [zarr.open(out / f"run-{backend}" / name)[:] for name in names]

import zarr
for on_gpu, on_cpu in zip(scores("cuda"), scores("numba"), strict=True):
    assert on_cpu.any()
    np.testing.assert_allclose(on_gpu, on_cpu, atol=2e-3)
"""
ON_TWO_GPUS = """
import os, time
import ray
from satg_scale.engine import Shard, ray_tasks
from satg_scale.engine.choose import start_engine
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Resources

ray.init()
ray_tasks.check_gpus = lambda pools: {"here": GpuCheck(2**30)}

def place():
    time.sleep(0.5)
    return os.getpid(), tuple(ray.get_gpu_ids())

with start_engine(Resources(engine="ray"), False, Terminal()) as engine:
    assert (engine.device, engine.backend, engine.gpus.count) == ("cuda", "cuda", 2)
    places = []
    for _ in range(2):
        engine.run([Shard(place, lambda r: places.append(r.written), on_gpu=True, threads=1)] * 4)
    assert len(set(places)) == 2 and len({gpus for _, gpus in places}) == 2, places
    assert engine.map([place])[0][1] == ()

# While another job holds one GPU, the other does all the work.
other_job = ray.remote(num_gpus=1, num_cpus=0)(type("Job", (), {"up": lambda self: 1})).remote()
ray.get(other_job.up.remote())
assert stored("cuda", backend="cuda") == stored("numba", backend="numba", engine="local")
"""


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def triton():
    return pytest.importorskip("triton")


def test_the_kernel_pools_as_numpy_does(triton):
    tests = TESTS / "kernels/test_backends.py", "-k", "cuda and (12 or 100)"
    assert "6 passed" in python("-m", "pytest", "-p", "no:cacheprovider", *tests, **INTERPRETED)


def test_tokens_in_slices_that_fit_a_gpu_have_the_bits_of_a_cpu(triton, tmp_path):
    python("-c", PRELUDE + IN_SLICES, tmp_path, **INTERPRETED)


@pytest.mark.parametrize(
    ("table", "results", "size"), [("fp16", "fp32", 0), ("i16", "i16", 2), ("i32", "i32", 4)]
)
def test_the_kernel_compiles_for_an_h100(triton, tmp_path, monkeypatch, table, results, size):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from satg_scale.kernels.triton_pool import constants, pool_rows

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    fixed = constants(132, size)
    signature = {
        "offsets": "*i64",
        "indices": "*i32",
        "table": f"*{table}",
        "results": f"*{results}",
    }
    source = ASTSource(pool_rows, signature | dict.fromkeys(fixed, "constexpr"), fixed)
    assembly = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 1}).asm["ptx"]
    assert "sm_90" in assembly and "fma" not in assembly
    assert ("add.f32" in assembly or "add.rn.f32" in assembly) == (table == "fp16")


@pytest.mark.cluster
def test_each_gpu_has_one_lasting_worker_and_other_shards_have_no_gpu(triton, tmp_path):
    """The GPUs are only numbers that Ray hands out."""
    with start_head("--num-cpus", 2, "--num-gpus", 2, jobs=False, environment=INTERPRETED) as head:
        done = head.call(sys.executable, "-c", PRELUDE + ON_TWO_GPUS, tmp_path, timeout=240)
    assert done.returncode == 0, done.stdout


def test_a_gpu_whose_hop_is_one_bit_off_fails_its_check(monkeypatch):
    from satg_scale.kernels import gpu_check
    from satg_scale.kernels.backend import Backend

    class Faulty(Backend):
        def download(self, values):
            values.view("u1")[-1, 0] ^= 1
            return values

    backends = {"numba": Backend(), "cuda": Faulty()}
    monkeypatch.setattr(gpu_check, "backend_named", backends.get)
    assert "a hop in float16 differs" in pooling_fault()


@pytest.mark.parametrize(
    ("chosen", "check", "expected", "said"),
    [
        ({}, None, ("cpu", "numba"), ""),
        ({}, GpuCheck(GIB), ("cuda", "cuda"), ""),
        ({}, GpuCheck(GIB, "no compiler"), ("cuda", "numba"), "no compiler"),
        ({}, GpuCheck(0), ("cpu", "numba"), "cannot use the GPU of a"),
        ({"device": "cpu"}, GpuCheck(GIB), ("cpu", "numba"), ""),
        ({"backend": "torch-sparse"}, GpuCheck(GIB), ("cuda", "torch-sparse"), ""),
        ({"backend": "cuda"}, GpuCheck(GIB, "no compiler"), InputError, "no compiler"),
        ({"device": "cuda"}, None, InputError, "leave out cuda"),
    ],
)
def test_a_run_takes_what_passes_and_says_why_it_leaves_the_rest(chosen, check, expected, said):
    lines, checks = [], {"a": check, "b": GpuCheck(GIB)} if check else {}
    if expected is InputError:
        with pytest.raises(InputError, match=said):
            choose_devices(Resources(**chosen), checks, lines.append)
        return
    assert choose_devices(Resources(**chosen), checks, lines.append) == expected
    assert len(lines) == bool(said) and said in "".join(lines)


def test_a_slice_is_sized_by_where_it_will_lie(monkeypatch):
    monkeypatch.setattr("satg_scale.engine.local.check_gpu", lambda pools: GpuCheck(15 * GIB))
    engine = LocalEngine(Resources(memory="64GiB"))
    table = MemoryModel(width=256, itemsize=2, resident=10**8)
    assert table.fit(engine).max_columns == 32 and table.fit(engine, pools=False).max_columns == 256
    assert engine.machine_budget(1).gpu_bytes == engine.budget.gpu_bytes == 0
