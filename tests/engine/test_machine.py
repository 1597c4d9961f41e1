"""A container's limits bound the local engine. The cgroup files are simulated."""

import psutil
import pytest

from satg_scale.engine import LocalEngine, machine
from satg_scale.settings import Resources

V2 = {"cpu.max": "50000 100000", "memory.max": str(2**30)}
V1 = {
    "cpu/cpu.cfs_quota_us": "100000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": str(2**30),
}
UNLIMITED_V2 = {"cpu.max": "max 100000", "memory.max": "max"}
UNLIMITED_V1 = V1 | {"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63)}


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    def write(limits):
        for name, text in limits.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    return write


@pytest.mark.parametrize("limits", [V1, V2])
def test_the_local_engine_keeps_within_its_container(cgroup, limits):
    cgroup(limits)
    engine = LocalEngine(Resources())
    assert (engine.workers, engine.memory) == (1, 2**29)


@pytest.mark.parametrize("limits", [{}, UNLIMITED_V1, UNLIMITED_V2])
def test_without_limits_it_has_the_host(cgroup, limits):
    cgroup(limits)
    assert machine.usable_memory() == psutil.virtual_memory().total
    assert machine.usable_cpus() == len(psutil.Process().cpu_affinity())
