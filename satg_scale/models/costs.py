"""Estimates of what fitting each head and scoring with it will take."""

from dataclasses import replace

from numba.core.codegen import get_host_cpu_features

from satg_scale.engine import Cost
from satg_scale.graph import ProblemSize
from satg_scale.kernels.kmeans import BATCH_ROWS
from satg_scale.models import boosting, centroids
from satg_scale.models.pack import CHUNK_BYTES
from satg_scale.models.transformer import TRIAL_ROWS_SEEN, bin_count
from satg_scale.models.transformer.order import BUFFER_CHUNKS
from satg_scale.models.transformer.parallel import trainer_count
from satg_scale.settings.groups import MOST_NUMERIC
from satg_scale.tokens import Layout

_FLOP_NS = 0.016 if "+avx512bf16" in get_host_cpu_features() else 0.032
_READ_BYTE_NS = 1.0
_START_SECONDS = {"local": 3, "ray": 20}
_USUAL_TRIALS = 3
_RAY_TRAIN_BYTES, TASK_LIBRARY_BYTES = 1000 * 2**20, 480 * 2**20
_BOOSTING_CELL_NS, _TREE_ROW_NS = 0.8, 30
_USUAL_TREE_EPOCHS = 15  # Validation mostly stops the trees by then.
_KMEANS_PRODUCT_NS, _USUAL_KMEANS_STEPS = 0.1, 40


def transformer_cost(problem: ProblemSize, layout: Layout) -> Cost:
    """Estimate training, with packing its rows. The settings must have all of their sizes."""
    train, engine = problem.settings.train, problem.engine
    assert train.width and train.epochs and train.batch_size
    flops, trainers = _flops(problem, layout), _trainers(problem)
    rows_seen = train.epochs * (3 * problem.train + problem.valid) / trainers
    if train.search:
        trial_rows = min(train.epochs * problem.train, TRIAL_ROWS_SEEN)
        rows_seen += _USUAL_TRIALS * 4 * trial_rows / train.members
    packing, packed = packing_cost(problem, layout), _packed_bytes(problem, layout)
    buffers = min(4 * BUFFER_CHUNKS * CHUNK_BYTES, 2 * packed)
    row_activations = 10 * _width(layout) + 24 * _bins(problem, layout)
    row_activations += 60 * len(layout.tokens) * train.layers * train.width
    trainer_bytes = min(trainers, engine.workers_per_machine) * (TASK_LIBRARY_BYTES + buffers)
    return replace(
        packing,
        stage="training",
        seconds=_START_SECONDS[engine.name] + rows_seen * flops * _FLOP_NS / 1e9,
        min_memory=max(buffers * engine.workers_per_machine, packing.min_memory),
        training_memory=_RAY_TRAIN_BYTES
        + trainer_bytes
        + train.members * train.batch_size * row_activations,
        read=packing.read + packed * (train.epochs if packed > buffers // 4 else trainers),
    )


def packing_cost(problem: ProblemSize, layout: Layout) -> Cost:
    engine, packed = problem.engine, _packed_bytes(problem, layout)
    chunk = _chunk_bytes(problem, layout)
    stored = problem.padded_examples * layout.row_bytes
    return Cost(
        stage="training rows",
        seconds=problem.seconds(3 * stored * _READ_BYTE_NS),
        min_memory=chunk * engine.workers_per_machine,
        memory=(chunk + min(packed // 8, engine.budget.memory // 4)) * engine.workers_per_machine,
        scratch=2 * (packed + min(packed, CHUNK_BYTES)),
        read=stored + packed,
    )


def scoring_cost(problem: ProblemSize, layout: Layout) -> Cost:
    """Estimate scoring every example, with the results and the model that are written."""
    flops, outputs = _flops(problem, layout), _output_bytes(problem)
    chunk = _chunk_bytes(problem, layout)
    stored = problem.padded_examples * layout.row_bytes
    encodings = 2 * problem.settings.tokens.pe_dim * problem.rows
    baseline = 0 if problem.inference else 2 * problem.padded_examples * problem.width
    work = problem.examples * flops * _FLOP_NS + baseline * _READ_BYTE_NS
    if problem.settings.train.head == "trees":  # The trees' estimate has their own time.
        work = 3 * stored * _READ_BYTE_NS
    return Cost(
        stage="scores",
        seconds=problem.seconds(work) + 10,
        min_memory=chunk * problem.engine.workers_per_machine,
        memory=2 * chunk * problem.engine.workers_per_machine,
        kept=problem.padded_examples * (outputs + 32) + encodings + 17 * problem.rows + 4 * flops,
        scratch=problem.padded_examples * outputs
        + packing_cost(problem, layout).scratch // 2
        + 16 * flops,
        read=stored
        + 2 * problem.padded_examples * outputs
        + baseline
        + encodings
        + 48 * problem.rows,
        files=5 * problem.chunks + 12,
    )


def trees_cost(problem: ProblemSize, layout: Layout) -> Cost:
    """Estimate growing the trees, and scoring with them."""
    train, outputs = problem.settings.train, max(problem.classes, 1)
    limits = boosting.boosting_limits(train, max(problem.train, 1), outputs, problem.engine.memory)
    trees = min(limits.epochs, _USUAL_TREE_EPOCHS) * boosting.ROUNDS * outputs
    columns = min(_width(layout), boosting.MOST_COLUMNS)
    train_rows = min(limits.rows, problem.train)
    valid_rows = min(limits.rows, problem.valid)
    saved, scored = train.head == "trees" or train.blend_trees, problem.examples
    if not saved:
        scored = min(scored, 2 * boosting.evaluated_rows(outputs))
    growing = train_rows * columns * trees * _BOOSTING_CELL_NS / 1e9
    return Cost(
        stage="trees",
        seconds=growing + problem.seconds(scored * trees * _TREE_ROW_NS),
        min_memory=0,
        memory=(train_rows + valid_rows) * boosting.row_bytes(outputs, columns) // 2,
        kept=1500 * trees if saved else 0,
        read=2 * _width(layout) * (2 * (train_rows + valid_rows) + problem.padded_examples),
    )


def kmeans_cost(problem: ProblemSize, layout: Layout) -> Cost:
    clusters, width = problem.settings.train.clusters or 2, problem.width
    axes, starts = centroids.axis_count(clusters), centroids.start_count(clusters)
    sample = min(centroids.sample_rows(width, clusters), problem.examples)
    batch = 16 * min(BATCH_ROWS, problem.examples) * (width + clusters)
    memory = sample * (12 * width + 24 * axes) + 16 * width * (axes + clusters) + batch
    memory += 2 * problem.example_rows * width
    products = sample * axes * (16 * width + _USUAL_KMEANS_STEPS * starts * (clusters + 32))
    read = 2 * (1 + len(centroids.smoothing_tokens(layout))) * problem.padded_examples * width
    return Cost(
        stage="k-means",
        seconds=(read * _READ_BYTE_NS + products * _KMEANS_PRODUCT_NS) / 1e9,
        min_memory=memory,
        memory=memory,
        scratch=sample * layout.row_bytes + CHUNK_BYTES,
        read=read + 2 * sample * layout.row_bytes,
        advice="lower --clusters",
    )


def _trainers(problem: ProblemSize) -> int:
    return trainer_count(problem.settings, problem.train, problem.engine)


def _width(layout: Layout) -> int:
    return sum(group.total_width for group in layout.groups)


def _packed_bytes(problem: ProblemSize, layout: Layout) -> int:
    return layout.row_bytes * (problem.train + problem.valid)


def _output_bytes(problem: ProblemSize) -> int:
    train = problem.settings.train
    embedding = train.members * (train.width or 0) if train.embeddings else 0
    return 4 * (problem.classes + embedding)


def _chunk_bytes(problem: ProblemSize, layout: Layout) -> int:
    """Return the memory that a task needs to read and score one chunk of examples."""
    row = layout.row_bytes + 4 * problem.width + 4 * _output_bytes(problem)
    return problem.example_rows * row


def _bins(problem: ProblemSize, layout: Layout) -> int:
    """Estimate the width of the piecewise-linear encoding of a row's quantities."""
    train = problem.settings.train
    if not (train.panel or train.search):
        return 0
    return bin_count(train.panel_width) * min(_width(layout) // 2, MOST_NUMERIC)


def _flops(problem: ProblemSize, layout: Layout) -> int:
    """Count the operations in one row's forward pass through the transformer."""
    train = problem.settings.train
    assert train.width
    blocks = len(layout.tokens) * train.layers * 8 * train.width
    products = train.members * train.width * (_width(layout) + blocks)
    products += _bins(problem, layout) * train.panel_width
    if train.panel:
        products += _width(layout) * problem.classes
    return 2 * products
