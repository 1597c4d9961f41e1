"""A whole job on a GPU, beside the same job on that machine's CPUs.

python -m bench.gpu SOURCE

It runs in one process, and so needs no Ray.
"""

import sys
import tempfile
import time

import torch

import satg_scale
from bench.results import record

WAYS = {
    "cpu": {"device": "cpu"},
    "cuda": {"device": "cuda"},
    "cuda_hops": {"device": "cuda", "backend": "cuda"},
}


def job(source, **chosen):
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        metrics = satg_scale.run(source, out=out, engine="local", memory="16GiB", **chosen).metrics
        return {
            "seconds": time.perf_counter() - start,
            **{part: metrics[part]["accuracy"] for part in ("valid", "test")},
            "stages": {name: each["seconds"] for name, each in metrics["stages"].items()},
        }


def main(source):
    gpu = torch.cuda.is_available() and torch.cuda.get_device_name()
    figures = {"gpu": gpu, "torch": torch.__version__}
    figures["cpu_bfloat16"] = torch.cpu._is_avx512_bf16_supported()
    for name, chosen in WAYS.items():
        if gpu or name == "cpu":
            job("demo", shells="sketch", epochs=1, **chosen)  # so nothing compiles on the clock
            figures[name] = job(source, **chosen)
    record("gpu", figures)


if __name__ == "__main__":
    main(sys.argv[1])
