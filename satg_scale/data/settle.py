"""Settling what a database means, once for every reader: its labels, features and edges."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from satg_scale.data import streams
from satg_scale.data.base import MAX_FEATURES, GraphStreams, Labels, Metadata, Schema
from satg_scale.data.database import NODE, Database
from satg_scale.data.duck import reading_threads
from satg_scale.data.edges.encode import edge_streams
from satg_scale.data.edges.schema import check_edges, fit_edge_schema
from satg_scale.data.edges.unseen_types import check_types
from satg_scale.data.encoders.encode import all_feature_names
from satg_scale.data.encoders.text import check_model_used, text_columns
from satg_scale.data.events.encode import event_streams
from satg_scale.data.events.schema import check_events, fit_event_schema
from satg_scale.data.features import NodeFeatures, blank_columns, check_matrices, encode_nodes
from satg_scale.data.labels.leaks import leak_questions
from satg_scale.data.labels.placement import ExampleIndex
from satg_scale.data.labels.read import settle_labels
from satg_scale.data.labels.splits import placeholder_questions, read_split
from satg_scale.data.seen_nodes import training_parts
from satg_scale.data.summary import Summary
from satg_scale.data.temporal import times
from satg_scale.data.temporal.backtest import check_backtest
from satg_scale.data.temporal.link_periods import (
    link_period,
    questions_of_links,
    splits_links_by_time,
)
from satg_scale.data.training_questions import open_questions
from satg_scale.errors import InputError
from satg_scale.settings import Settings


def settle(
    database: Database, settings: Settings, saved: Schema | None, scratch: Path, memory: int
) -> GraphStreams:
    """Fit a schema to the database, or check it against a `saved` one, and read it by that."""
    summary = Summary()
    summary.take(database.summary)
    with summary.settling():
        streams = _read_by_schema(database, settings, saved, scratch, memory, summary)
        if summary.questions and settings.train.task not in ("link", "cluster"):
            summary.questions.extend(open_questions(summary.for_training, settings))
    return streams


def _read_by_schema(
    database: Database,
    settings: Settings,
    saved: Schema | None,
    scratch: Path,
    memory: int,
    summary: Summary,
) -> GraphStreams:
    if saved:
        check_matrices(database, saved)
        if saved.event_schema:
            check_events(database, saved.event_schema)
        check_edges(database, saved.edge_schema)
    elif settings.tables.bipartite == "yes" and not database.typed:
        raise InputError("--bipartite yes goes with a matrix, or with a table given as --edges.")
    labels = None if saved else _labels(database, settings, summary)
    period = database.period
    if period and labels:
        period = period | {"fitted": _validation_start(database, labels, settings)}
    if not saved and settings.train.task == "link":
        for question in questions_of_links(database.unnamed_times, settings):
            summary.ask(question)
    if not saved and splits_links_by_time(database, settings):
        period = link_period(database, settings, summary)

    parts = partial(training_parts, database, labels, period)
    nodes = [
        encode_nodes(table, saved, parts, scratch / f"nodes{place}", memory, summary)
        for place, table in enumerate(database.node_tables)
    ]
    encoders = [encoder for each in nodes for encoder in each.encoders]
    models = (table.options.text_model for table in database.node_tables)
    check_model_used(models, encoders, saved is not None, summary)
    if labels:
        _check_leaks(database, nodes, labels, settings.train.task, summary)

    plain_matrix = database.numbered and not database.typed
    schema = saved or Schema(
        encoders,
        fit_edge_schema(database, period, scratch, memory, summary),
        database.labels.references[NODE] if database.labels else None,
        database.key_columns,
        fit_event_schema(database, nodes, labels, period, scratch, memory, summary),
    )
    backtest = None
    if not saved and schema.edge_schema and period:
        backtest = check_backtest(
            database, nodes, labels, schema, period["fitted"], settings, summary
        )
    if schema.edge_schema:
        accepted = settings.tables.accept_shift if saved else None
        check_types(database, schema.edge_schema, accepted, summary)
    threads, events = reading_threads(memory), None
    edges, records = edge_streams(database, schema.edge_schema, scratch, threads)
    if schema.event_schema:
        events = event_streams(database, schema.event_schema, scratch, threads)

    types = {table.name: table.rows for table in database.node_tables if table.name is not None}
    metadata = Metadata(
        name=database.name,
        nodes=database.nodes,
        edge_rows=sum(table.rows for table in database.edge_tables),
        features=all_feature_names(encoders, list(types)),
        numbered=database.numbered,
        synthetic=database.synthetic,
        binary=database.binary,
        ogb_name=database.ogb_name,
        encoders=None if plain_matrix else encoders,
        notes=summary.notes,
        warnings=summary.warnings,
        for_training=summary.for_training,
        node_types=types or None,
        labelled_type=schema.labelled_type,
        edge_schema=schema.edge_schema,
        event_schema=schema.event_schema,
        event_rows=events.rows if events else [],
        key_columns=schema.key_columns,
        for_links=database.for_links,
        period=period,
        backtest=backtest,
        unnamed_times=list(database.unnamed_times),
        texts=text_columns(encoders) or None,
        link_split=database.link_split,
        blank_columns=blank_columns(database) if saved else {},
        link_split_pairs=database.link_split_pairs,
        unlisted_types=[table.name for table in database.node_tables if not table.listed],
    )
    if len(metadata.features) > MAX_FEATURES:
        raise InputError(
            f"The node types of {database.name} have {len(metadata.features):,} features together, "
            f"and the limit is {MAX_FEATURES:,}. Exclude or project some columns."
        )
    blocks = [streams.FeatureBlock(n.table.rows, n.width, n.values, n.rows) for n in nodes]
    divisible = not database.numbered and all(each.rows or not each.width for each in nodes)
    features = partial(streams.side_by_side, blocks)
    ids = [table.ids for table in database.node_tables if table.ids]
    return GraphStreams(
        metadata=_with_estimates(metadata, database),
        ids=partial(streams.chained, ids),
        features=features if types else nodes[0].values,
        feature_rows=(features if divisible else None) if types else nodes[0].rows,
        feature_checks=[] if types else [partial(check, ()) for check in nodes[0].table.checks],
        labels=streams.set_aside(labels, database.nodes, scratch / "labels.npz"),
        edge_streams=edges,
        record_streams=records,
        events=events,
        checks=[partial(check, ()) for table in database.edge_tables for check in table.checks],
        texts={key: cells for each in nodes for key, cells in each.texts.items()},
        origin=encoders[0]["origin"] if plain_matrix else None,
        files=database.files,
        order_varies=database.order_varies,
        labels_read=database.estimate.labels_read if database.estimate else None,
    )


def _labels(database: Database, settings: Settings, summary: Summary) -> Labels | None:
    """Read the labels and the splits that came with them, if there are either."""
    if not (database.labels or database.splits):
        return None
    if database.labels:
        labels = settle_labels(database, settings, summary)
    else:
        labels = Labels.none(database.nodes)
    splits = [read_split(ExampleIndex.of(table, database)) for table in database.splits]
    if database.labels and splits and not database.estimate:
        kept = (*settings.tables.keep_class, *database.labels.options.keep_class)
        for question in placeholder_questions(labels, splits[0], kept):
            summary.ask_before_training(question)
    labels = replace(labels, splits_on_request=database.splits_on_request)
    return replace(labels, splits=np.stack(splits, axis=1)) if splits else labels


def _check_leaks(
    database: Database, nodes: list[NodeFeatures], labels: Labels, task: str, summary: Summary
) -> None:
    """Check the named columns of the labelled type. A sample's tables name different nodes."""
    if not database.labels or database.numbered or database.estimate:
        return
    name = database.labels.references[NODE]
    [labelled] = [each for each in nodes if each.table.name == name]
    ask = summary.ask_before_training if task in ("link", "cluster") else summary.ask
    for question in leak_questions(labelled, database.rows_of(name), labels, summary):
        ask(question)


def _validation_start(database: Database, labels: Labels, settings: Settings) -> float:
    """Return the time before which edges may be fitted on without seeing held-out labels' past."""
    assert database.period and database.clock
    now = database.period["now"]
    if labels.times is None or not (labels.codes >= 0).any():
        return now
    labelled = labels.times[labels.codes >= 0]
    return min(times.boundaries(settings.train.split, labelled, database.clock)[0], now)


def _with_estimates(metadata: Metadata, database: Database) -> Metadata:
    if not (estimate := database.estimate):
        return metadata
    types = metadata.node_types
    return replace(
        metadata,
        nodes=sum(estimate.nodes),
        edge_rows=max(estimate.edge_rows, metadata.edge_rows),
        node_types=dict(zip(types, estimate.nodes, strict=True)) if types else None,
    )
