"""Clusters that grow, run short of memory, have GPUs that do not work, or are out of reach."""

import json
import os
import sys

import pytest
import torch
import yaml
from ray_nodes import ROOT, free_port, start_head

from satg_scale.cli import main
from satg_scale.models import PredictOptions
from satg_scale.models.transformer.head import batch_rows
from satg_scale.models.transformer.network import Network
from satg_scale.models.transformer.satg import Architecture
from satg_scale.tokens.layout import Layout, TokenGroup

GIB = 2**30
PRELUDE = """
import os, time
from satg_scale import SatgError
from satg_scale.engine import Shard
from satg_scale.engine.choose import start_engine
from satg_scale.engine.ray_session import ray_session
from satg_scale.report.terminal import Terminal
from satg_scale.settings import Resources

def engine(**chosen):
    return start_engine(Resources(engine="ray", **chosen), False, Terminal())
"""
STARVED = """
with engine(device="cpu") as cluster:
    try:
        cluster.run([Shard(lambda: time.sleep(60), print) for _ in range(50)])
    except SatgError as error:
        print("refused:", error)
"""
GROWING = """
with ray_session():
    from satg_scale.engine import ray_growth

    def noticing(coming=ray_growth._nodes_are_coming):
        if seen := coming():
            open(os.environ["NOTICED"], "w").close()
        return seen

    ray_growth._nodes_are_coming = noticing
    with engine():
        pass
    try:
        with engine(device="cuda"):
            pass
    except SatgError as error:
        print("refused:", error)
    with engine() as cluster:
        print("device:", cluster.device)
    print("still coming:", noticing())
"""
PROVIDER = """
import os, time
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

class Slow(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments, **keywords):
        while not os.path.exists(os.environ["NOTICED"]):
            time.sleep(0.1)
        super().create_node_with_resources_and_labels(*arguments, **keywords)
"""


def drive(head, program):
    done = head.call(sys.executable, "-c", PRELUDE + program, timeout=180)
    assert done.returncode == 0, done.stdout
    return " ".join(done.stdout.split())


@pytest.mark.cluster
@pytest.mark.skipif(sys.platform != "linux", reason="Ray's memory monitor runs on Linux alone")
def test_a_task_that_the_memory_monitor_keeps_killing_ends_in_advice():
    always = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "100"}
    with start_head("--num-cpus", 1, jobs=False, environment=always) as head:
        output = drive(head, STARVED)
    assert output.count("Ray killed a task for memory") == 5
    assert "refused: A task was killed again and again" in output and "lower --memory" in output


@pytest.mark.cluster
@pytest.mark.parametrize("version", [1, 2])
def test_an_autoscaler_at_zero_is_asked_for_nodes_and_their_gpus_are_probed(version, tmp_path):
    """Nodes are processes, which start once the driver has seen them pending. GPUs are numbers."""
    (tmp_path / "provider.py").write_text(PROVIDER)
    identity, port, small = "f" * 51 + "00000", free_port(), {"object_store_memory": 2**27}
    groups = {"ray.head.default": {}, "cpu": {"CPU": 1}, "gpu": {"CPU": 1, "GPU": 1}}
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 10,
        "provider": {
            "type": "external",
            "module": "provider.Slow",
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            name: {"resources": each | small, "node_config": {}, "max_workers": int(bool(each))}
            for name, each in groups.items()
        },
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "upscaling_speed": 1.0,
        **{
            f"{name}_commands": []
            for name in ("initialization", "setup", "head_setup", "worker_setup")
        },
        "head_start_ray_commands": [],
        "worker_start_ray_commands": [],
    }
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    variables = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", str(ROOT))]),
        "NOTICED": str(tmp_path / "noticed"),
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": str(version - 1),
        "RAY_CLOUD_INSTANCE_ID": identity,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": identity,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "CUDA_VISIBLE_DEVICES": "99",
    }
    options = "--num-cpus", 0, "--num-gpus", 0, "--port", port
    options += "--autoscaling-config", tmp_path / "cluster.json"
    with start_head(*options, jobs=False, environment=variables) as head:
        head.environment["RAY_ADDRESS"] = f"127.0.0.1:{port}"
        output = drive(head, GROWING)
    assert "1 task(s) at a time on 1 node(s), the model on CPUs" in output
    assert "ask for more CPUs with --workers or a GPU with --device cuda" in output
    assert "refused: PyTorch cannot use the GPU of 127.0.0.1" in output
    assert "warning: PyTorch cannot use the GPU" in output and "device: cpu" in output
    assert "still coming: False" in output


@pytest.mark.parametrize("address", ["http://127.0.0.1:{}", "ray://127.0.0.1:{}"])
def test_an_address_for_outsiders_gets_the_fix(address, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RAY_ADDRESS", address.format(free_port()))
    monkeypatch.setattr("ray.is_initialized", lambda: False)  # other tests may have started one
    assert main(["precompute", "demo", "--out", str(tmp_path)]) == 2
    assert "`ray job submit --address http://" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("tokens", "features", "width", "members"),
    [(5, 1433, 64, 1), (14, 100, 512, 3), (40, 8, 32, 1)],
)
def test_a_batch_fits_a_tasks_share_of_a_gpu(tokens, features, width, members):
    """In float32 a CPU runs the operations that a GPU does, so it makes the same tensors."""
    shape = {"tokens": tuple(map(str, range(tokens))), "width": features, "counted": True}
    layout = Layout((TokenGroup(name="shells", operator="shell", signal="features", **shape),))
    sizes = {"outputs": 47, "layers": 2, "heads": 8, "classifier_layers": 2, "plain_sums": False}
    architecture = Architecture(layout=layout, width=width, members=members, **sizes)
    model, budget = Network(architecture).eval(), PredictOptions("cuda", gpu_bytes=2**26)
    rows = batch_rows(architecture, budget)
    with torch.inference_mode(), torch.profiler.profile(profile_memory=True) as profile:
        model(torch.zeros(rows, layout.row_bytes, dtype=torch.uint8))
    held = peak = 0
    for event in sorted(profile.profiler.kineto_results.events(), key=lambda e: e.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    assert budget.gpu_bytes / 8 < peak <= budget.gpu_bytes / 2
    assert batch_rows(architecture, PredictOptions("cuda", gpu_bytes=70 * GIB)) == 16_384


def test_the_example_rayjob_has_what_kuberay_needs_to_hand_out_a_token():
    text = (ROOT / "jobs/rayjob.yaml").read_text()
    cluster = yaml.safe_load(text)["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"} and "RAY_AUTH_TOKEN" not in text
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
