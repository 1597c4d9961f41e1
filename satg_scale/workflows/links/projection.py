"""The settings that suit links, and what a run with them will cost."""

from dataclasses import replace
from functools import reduce

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import Relations, Workload
from satg_scale.graph.candidates import candidate_count
from satg_scale.graph.holdout import TRAINING_LINKS, fold_count
from satg_scale.graph.ingest import reading_cost
from satg_scale.graph.link_samples import JUDGED_LINKS, JUDGED_SOURCES, NEGATIVES
from satg_scale.graph.snapshot import records_memory
from satg_scale.graph.views import edge_profile_width
from satg_scale.heads.transformer.schedule import model_costs
from satg_scale.heads.tree_bounds import trees_cost
from satg_scale.settings import Settings
from satg_scale.tasks.link import Link
from satg_scale.tokens.ends import COLUMNS, sketches_demand, walks_demand
from satg_scale.tokens.hop import READ_BYTE, hops_cost
from satg_scale.workflows.projection import Projection

_DEFAULTS = {
    "hops": 2,
    "global_token": False,
    "label_walk_hops": 0,
    "label_smoothing": 0.0,
    "input_dropout": 0.0,
    "width": 32,
    "heads": 2,
    "classifier_layers": 2,
    "learning_rate": 4e-3,
    "batch_size": 512,
    "epochs": 5,
}
_CUT_ENTRY, _PAIR, _WALKS = 30, 12_000, 200_000  # nanoseconds: an entry a view; a pair; a source
_CUT_BYTES, _CHUNK_PAIRS = 64, 2**15  # for each entry of a chunk; scored at once


def suited(settings: Settings) -> Settings:
    """With the defaults of links. Refuses what they cannot do."""
    train = settings.train
    if train.pairs and train.top:
        raise InputError("Give either --pairs, to score those, or --top, to recommend others.")
    for name in ("reasons", "embeddings", "class_weights", "panel"):
        if getattr(train, name):
            hint = " satg explain says why a node's pairs score as they do." * (name == "reasons")
            raise InputError(f"--{name.replace('_', '-')} does not go with --task link.{hint}")
    Link.of(train.metric)
    return settings.defaulting(**_DEFAULTS)


class LinkProjection(Projection):
    def __init__(self, load: Workload) -> None:
        train, entries = load.settings.train, sum(load.entries)
        folds, row = fold_count(0.7 * entries), 2 * (3 * min(load.features, COLUMNS) + 32)
        rows = (1 + 2 * NEGATIVES) * min(int(0.7 * entries), TRAINING_LINKS)
        self.load, self.engine = replace(load, train=rows, valid=rows // 4), load.engine
        view, own = _view(load), 2 * load.rows * min(load.features, COLUMNS)
        self.costs = [reading_cost(load), replace(view, stage="tokens", kept=view.kept + own)]

        def scoring(stage: str, pairs: int, sources: int) -> Cost:
            pairs += sources * candidate_count(train.top or 10)
            each = _CHUNK_PAIRS * row + 20 * load.nodes + load.chunk_rows * 2 * row
            passes = 1 + 3 * pairs * row // load.engine.budget.memory
            read = passes * (view.kept + own + 12 * entries)
            return Cost(
                stage=stage,
                seconds=load.seconds(pairs * _PAIR + sources * _WALKS + read * READ_BYTE),
                least=each * load.engine.together,
                most=min(each + 3 * pairs * row, load.engine.budget.memory) * load.engine.together,
                read=read,
            )

        wanted = load.examples * bool(train.top)
        scores = replace(scoring("scores", 0, wanted), kept=24 * wanted * (train.top or 0))
        if load.later:
            self.costs.append(scores)
            return
        views = view.times(folds + 2)
        judged = 2 * min(load.nodes, JUDGED_SOURCES) * bool(train.top)
        sizes = replace(self.load, features=min(load.features, COLUMNS), relations=Relations())
        training = replace(model_costs(sizes)[0], read=(train.epochs or 1) * rows * row)
        run = [
            replace(views, stage="views", kept=0, scratch=views.kept + views.scratch, files=0),
            scoring("training rows", rows, 0),
            replace(training, scratch=views.kept + 2 * rows * row),
            trees_cost(replace(sizes, classes=1, examples=min(entries // 3, 4 * JUDGED_LINKS))),
            scoring("evaluation", min(entries // 3, 4 * JUDGED_LINKS), judged),
            scores,
        ]
        self.costs += [cost.times(train.repeats) for cost in run]

    def warnings(self) -> list[str]:
        return []


def _view(load: Workload) -> Cost:
    """Of cutting one view, and making its tokens."""
    load, tokens, entries = replace(load, examples=load.nodes), load.settings.tokens, load.entries
    each = _CUT_BYTES * max(entries) + 8 * load.nodes
    each += 0 if load.relations.plain else records_memory(load)
    costs = [
        Cost(
            seconds=load.seconds(sum(entries) * _CUT_ENTRY),
            least=each * load.engine.together,
            most=each * load.engine.together,
            kept=4 * sum(entries) * (1 + tokens.directed)
            + load.rows * (8 + 2 * edge_profile_width(load.relations)),
            read=4 * sum(entries),
            files=8 * load.chunks,
        )
    ]
    for demand, hops in (
        (walks_demand(load), tokens.walk_hops),
        (sketches_demand(load), tokens.hops),
    ):
        if demand.width and hops:
            kept = 2 * load.rows * demand.width * hops
            cost = hops_cost(load, demand, hops, hops)
            costs.append(replace(cost, kept=kept, files=hops * load.chunks))
    return reduce(Cost.after, costs)
