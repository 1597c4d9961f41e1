"""The workflows on threads, without the seconds that Ray and Ray Train take to start."""

from dataclasses import replace

from satg_scale import open_tokens
from satg_scale.pipeline.plan import plan
from satg_scale.pipeline.precompute import precompute
from satg_scale.pipeline.train import run, train
from satg_scale.report import describe_store
from satg_scale.report.terminal import Terminal


class InProcess:
    def __init__(self, terminal=None):
        self.terminal = terminal or Terminal(quiet=True)

    def plan(self, source, settings):
        return plan(source, _here(settings), self.terminal)

    def precompute(self, source, out, settings):
        """Returns the lines that the command prints."""
        precompute(source, out, _here(settings), self.terminal)
        return describe_store(open_tokens(out).description, out)

    def run(self, source, out, settings):
        return run(source, out, _here(settings), self.terminal)

    def train(self, store, out, settings):
        return train(store, out, _here(settings), self.terminal)

    def predict(self, model, given, out, settings, match_ids=False):
        from satg_scale.pipeline.predict import predict

        return predict(model, given, out, _here(settings), match_ids, self.terminal)


def _here(settings):
    resources = replace(settings.resources, engine="local")
    return replace(settings, resources=resources, chosen=settings.chosen | {"engine": "local"})
