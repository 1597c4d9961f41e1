"""The settings that suit links, and what a run with them will cost."""

from dataclasses import replace
from functools import reduce

from satg_scale.engine import Cost
from satg_scale.errors import InputError
from satg_scale.graph import ProblemSize, Relations
from satg_scale.graph.candidates import candidate_count
from satg_scale.graph.holdout import TRAINING_LINKS, fold_count
from satg_scale.graph.ingest import reading_cost
from satg_scale.graph.link_samples import JUDGED_LINKS, JUDGED_SOURCES, NEGATIVES
from satg_scale.graph.snapshot import records_memory
from satg_scale.graph.views import edge_profile_width
from satg_scale.models.transformer.schedule import model_costs
from satg_scale.models.tree_bounds import trees_cost
from satg_scale.pipeline.projection import CostEstimate
from satg_scale.settings import Settings
from satg_scale.tasks.link import Link
from satg_scale.tokens.ends import COLUMNS, sketches_demand, walks_demand
from satg_scale.tokens.hop import READ_BYTE, hops_cost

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


class LinkProjection(CostEstimate):
    def __init__(self, problem: ProblemSize) -> None:
        train, entries = problem.settings.train, sum(problem.entries)
        folds, row = fold_count(0.7 * entries), 2 * (3 * min(problem.features, COLUMNS) + 32)
        rows = (1 + 2 * NEGATIVES) * min(int(0.7 * entries), TRAINING_LINKS)
        self.problem, self.engine = replace(problem, train=rows, valid=rows // 4), problem.engine
        view, own = _view(problem), 2 * problem.rows * min(problem.features, COLUMNS)
        self.costs = [reading_cost(problem), replace(view, stage="tokens", kept=view.kept + own)]

        def scoring(stage: str, pairs: int, sources: int) -> Cost:
            pairs += sources * candidate_count(train.top or 10)
            each = _CHUNK_PAIRS * row + 20 * problem.nodes + problem.chunk_rows * 2 * row
            passes = 1 + 3 * pairs * row // problem.engine.budget.memory
            read = passes * (view.kept + own + 12 * entries)
            return Cost(
                stage=stage,
                seconds=problem.seconds(pairs * _PAIR + sources * _WALKS + read * READ_BYTE),
                least=each * problem.engine.together,
                most=min(each + 3 * pairs * row, problem.engine.budget.memory)
                * problem.engine.together,
                read=read,
            )

        wanted = problem.examples * bool(train.top)
        scores = replace(scoring("scores", 0, wanted), kept=24 * wanted * (train.top or 0))
        if problem.later:
            self.costs.append(scores)
            return
        views = view.times(folds + 2)
        judged = 2 * min(problem.nodes, JUDGED_SOURCES) * bool(train.top)
        sizes = replace(
            self.problem, features=min(problem.features, COLUMNS), relations=Relations()
        )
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


def _view(problem: ProblemSize) -> Cost:
    """Of cutting one view, and making its tokens."""
    problem, tokens, entries = (
        replace(problem, examples=problem.nodes),
        problem.settings.tokens,
        problem.entries,
    )
    each = _CUT_BYTES * max(entries) + 8 * problem.nodes
    each += 0 if problem.relations.plain else records_memory(problem)
    costs = [
        Cost(
            seconds=problem.seconds(sum(entries) * _CUT_ENTRY),
            least=each * problem.engine.together,
            most=each * problem.engine.together,
            kept=4 * sum(entries) * (1 + tokens.directed)
            + problem.rows * (8 + 2 * edge_profile_width(problem.relations)),
            read=4 * sum(entries),
            files=8 * problem.chunks,
        )
    ]
    for demand, hops in (
        (walks_demand(problem), tokens.walk_hops),
        (sketches_demand(problem), tokens.hops),
    ):
        if demand.width and hops:
            kept = 2 * problem.rows * demand.width * hops
            cost = hops_cost(problem, demand, hops, hops)
            costs.append(replace(cost, kept=kept, files=hops * problem.chunks))
    return reduce(Cost.after, costs)
