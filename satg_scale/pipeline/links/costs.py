"""What a run of links will cost."""

from dataclasses import replace
from functools import reduce

from satg_scale.data.inputs import absolute
from satg_scale.data.readers.ogbl import read_links
from satg_scale.data.temporal.times import BY_TIME
from satg_scale.engine import Cost
from satg_scale.graph import ProblemSize
from satg_scale.graph.candidates import candidate_count
from satg_scale.graph.holdout import TRAINING_LINKS, fold_count
from satg_scale.graph.link_samples import EVALUATED_LINKS, EVALUATED_SOURCES, NEGATIVES
from satg_scale.graph.link_views import edge_profile_width
from satg_scale.graph.snapshot import records_memory
from satg_scale.graph.split import fractions_of
from satg_scale.models.costs import transformer_cost, trees_cost
from satg_scale.pipeline.defaults import DEFAULT_TOP, with_training_sizes
from satg_scale.pipeline.links.scoring import CHUNK_PAIRS
from satg_scale.tokens import TokenGroup
from satg_scale.tokens.compute import token_cost
from satg_scale.tokens.costs import READ_BYTE_NS
from satg_scale.tokens.pairs import pair_layout
from satg_scale.tokens.signals.components import MOST_COMPONENTS

_CUT_ENTRY_NS, _PAIR_NS, _SOURCE_WALKS_NS = 30, 12_000, 200_000
_CUT_ENTRY_BYTES = 64
_DRIVER_PAIR_BYTES = 50  # The driver holds each evaluated pair, its scores and their ranks.
_USUAL_SHARED_WIDTH, _USUAL_TRAINING_SHARE = 32, 0.7


def link_costs(problem: ProblemSize, groups: tuple[TokenGroup, ...]) -> list[Cost]:
    train = problem.settings.train
    entries = sum(problem.entries)
    engine = problem.engine
    components = min(problem.features, MOST_COMPONENTS)
    layout = pair_layout(_USUAL_SHARED_WIDTH, components)
    view = _view_cost(problem, groups)
    whole = replace(view, stage="tokens", kept=view.kept + 2 * problem.rows * components)

    def scoring(stage: str, pairs: int, sources: int) -> Cost:
        """Estimate making and scoring some pairs, and those of some sources' candidates."""
        lists = 3 if problem.relations.windows else 1  # Dated links add their latest and recent.
        pairs += sources * lists * candidate_count(train.top or DEFAULT_TOP)
        task = (CHUNK_PAIRS + 2 * problem.chunk_rows) * layout.row_bytes + 20 * problem.nodes
        row_bytes = 3 * pairs * layout.row_bytes
        read = (1 + row_bytes // engine.budget.memory) * (whole.kept + 12 * entries)
        work = pairs * _PAIR_NS + sources * _SOURCE_WALKS_NS + read * READ_BYTE_NS
        return Cost(
            stage=stage,
            seconds=problem.seconds(work),
            min_memory=task * engine.workers_per_machine,
            memory=min(task + row_bytes, engine.budget.memory) * engine.workers_per_machine,
            read=read,
        )

    sources = problem.examples if train.top else 0
    scores = replace(scoring("scores", 0, sources), kept=24 * sources * (train.top or 0))
    if problem.inference:
        return [whole, scores]
    training_links = int(_USUAL_TRAINING_SHARE * entries)
    rows = (1 + 2 * NEGATIVES) * min(training_links, TRAINING_LINKS)
    held_out = _given_pairs(problem) or min(entries // 3, 4 * EVALUATED_LINKS)
    evaluation = scoring("evaluation", held_out, 2 * min(sources, EVALUATED_SOURCES))
    settings = with_training_sizes(problem.settings, rows)
    pairs = replace(
        problem, settings=settings, train=rows, valid=rows // 4, classes=1, features=components
    )
    views, packed = view.times(fold_count(training_links) + 2), rows * layout.row_bytes
    training = transformer_cost(pairs, layout)
    of_seed = [
        replace(views, stage="views", kept=0, scratch=views.kept + views.scratch, files=0),
        scoring("training rows", rows, 0),
        replace(training, read=(train.epochs or 1) * packed, scratch=views.kept + 2 * packed).times(
            2 if train.refit else 1
        ),
        *([trees_cost(replace(pairs, examples=held_out), layout)] if train.baselines else []),
        replace(evaluation, driver_memory=_DRIVER_PAIR_BYTES * held_out),
        scores,
    ]
    return [whole, *(cost.times(train.repeats) for cost in of_seed)]


def _given_pairs(problem: ProblemSize) -> int:
    """Return how many links and negatives the split lists, or 0 if they are to be drawn."""
    split = problem.settings.train.custom_split
    if split is None:
        return problem.link_split_pairs
    if split.startswith(BY_TIME) or fractions_of(split):
        return 0
    return read_links(absolute(split), problem.nodes)[1]


def _view_cost(problem: ProblemSize, groups: tuple[TokenGroup, ...]) -> Cost:
    """Estimate cutting one view, and computing its tokens."""
    problem, entries = replace(problem, examples=problem.nodes), sum(problem.entries)
    task = _CUT_ENTRY_BYTES * max(problem.entries) + 8 * problem.nodes
    if not problem.relations.plain:
        task += records_memory(problem)
    entry_bytes = 8 if problem.relations.directed else 4
    cutting = Cost(
        seconds=problem.seconds(entries * _CUT_ENTRY_NS),
        min_memory=task * problem.engine.workers_per_machine,
        memory=task * problem.engine.workers_per_machine,
        kept=entry_bytes * entries + problem.rows * (8 + 2 * edge_profile_width(problem.relations)),
        read=4 * entries,
        files=8 * problem.chunks,
    )
    return reduce(Cost.after, (token_cost(group, problem) for group in groups), cutting)
