"""Whole runs in this process, for benchmarks that measure accuracy and not time."""

from in_process import InProcess

from satg_scale.settings import Settings

LOCAL = InProcess()
NO_WALKS = {"walk_hops": 0, "label_walk_hops": 0}
OWN_TOKEN_ONLY = {"hops": 0, "global_token": False, "label_shells": False, **NO_WALKS}


def run(given, out, **chosen):
    settings = Settings.of(workers=1, **chosen)
    return LOCAL.run(given.choose(settings), out, settings)
