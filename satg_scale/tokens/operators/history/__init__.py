"""Histories: what happened to an example's node, and to those around it, before its own time."""

from typing import Any, ClassVar

from satg_scale.data.edges.records import EdgeSchema
from satg_scale.data.events.layout import EventSchema, event_words, takes_dated_labels
from satg_scale.engine import Cost, Stage
from satg_scale.graph import ProblemSize
from satg_scale.graph.events import PART_EVENTS
from satg_scale.graph.label_events import label_table
from satg_scale.settings import Settings
from satg_scale.tokens.arrays import TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import TokenGroup
from satg_scale.tokens.meanings import Meaning, Vocabulary
from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.history.lookups import BATCH, REQUEST, Lookup
from satg_scale.tokens.operators.history.routes import LABELS, Route, RoutePlanner
from satg_scale.tokens.operators.history.wording import RouteWording

_MOST_LABEL_COLUMNS = 256  # With more classes, earlier labels are no part of a history.
_EVENT_WORD_NS, _SEARCH_NS, _ANSWER_VALUE_NS = 6, 450, 9


class History(Operator):
    store_stages: ClassVar = {"history": "histories"}
    run_stages: ClassVar = {"label-history": "label histories"}
    by_example = True

    def plan(self, problem: ProblemSize) -> list[TokenGroup]:
        if not (problem.event_schema and problem.edge_schema):
            return []
        planner = _planner_for(problem)
        groups: list[TokenGroup] = []
        for number, route in enumerate(planner.routes(problem.settings.tokens.history_hops)):
            of_labels = any(log["table"] == LABELS for log in route["logs"])
            groups.append(
                TokenGroup(
                    name=f"{'label-history' if of_labels else 'history'}.t{number}",
                    operator="history",
                    signal="labels" if of_labels else "events",
                    tokens=(RouteWording(route, planner, problem.edge_schema).token,),
                    width=planner.width(route),
                    route=route,
                )
            )
        return groups

    def stands_alone(self, group: TokenGroup) -> bool:
        return True

    def recipe(self, group: TokenGroup, inputs: TokenInputs) -> dict[str, Any]:
        dataset, timeline = inputs.dataset, inputs.dataset.timeline
        assert dataset.events is not None
        start, stop = group.route["features"]
        labels = inputs.label_events if group.signal == "labels" else None
        return {
            "route": group.route,
            "events": [[store.digest, store.tables] for store in (dataset.events, labels) if store],
            "features": start < stop
            and dataset.features
            and [dataset.features.digest, inputs.scaler],
            "examples": [timeline.nodes.digest, timeline.times.digest] if timeline else dataset.now,
        }

    def fill(self, stage: Stage, group: TokenGroup, inputs: TokenInputs, part: TokenPart) -> None:
        dataset, route = inputs.dataset, group.route
        read = inputs.label_events if group.signal == "labels" else dataset.events
        assert dataset.events and read and dataset.metadata.event_schema
        spans = dataset.metadata.event_schema["features"]
        reached = next((name for name, *span in spans if span == route["features"]), None)
        rows = dataset.metadata.rows_of(reached)
        lookup = Lookup(
            route, dataset, part.examples, dataset.events, read, inputs.scaler, rows, group.width
        )
        lookup.fill(stage, part.means[0])

    def cost(self, group: TokenGroup, problem: ProblemSize) -> Cost:
        route: Route = group.route
        planner, workers = _planner_for(problem), problem.engine.workers_per_machine
        logs = [*route["logs"], *filter(None, [route["via"]])]
        stored = [log for log in logs if log["table"] != LABELS]
        words = [len(log["ends"]) * event_words(planner.table(log)) for log in stored]
        read = sum(
            count * problem.event_rows[log["table"]]
            for count, log in zip(words, stored, strict=True)
        )
        requests = problem.examples * route["latest"]
        answers = requests * (2 * group.width + 2 * REQUEST.itemsize)
        work = read * _EVENT_WORD_NS + requests * (
            len(logs) * _SEARCH_NS + group.width * _ANSWER_VALUE_NS
        )
        answering = 24 * PART_EVENTS * sum(words) + 16 * BATCH * group.width
        collecting = problem.example_rows * group.width * (2 * route["latest"] + 14)
        memory = workers * max(min(answering, 24 * read + 16 * answers), collecting)
        return Cost(
            seconds=work / 1e9 / problem.engine.workers,
            min_memory=memory,
            memory=memory + min(answers, problem.engine.memory // 4),
            scratch=answers,
            read=4 * read + answers,
        )

    def meanings(self, group: TokenGroup, vocabulary: Vocabulary) -> list[Meaning]:
        events, edge_schema = vocabulary.event_schema, vocabulary.edge_schema
        assert events is not None and edge_schema is not None
        planner = _planner(events, edge_schema, None, vocabulary.settings, vocabulary.labels)
        wording = RouteWording(group.route, planner, edge_schema)
        return wording.meanings(vocabulary.features, vocabulary.labels_are_shares)


def _planner_for(problem: ProblemSize) -> RoutePlanner:
    events, edge_schema = problem.event_schema, problem.edge_schema
    assert events is not None and edge_schema is not None
    labels = [""] * problem.classes
    return _planner(events, edge_schema, problem.labelled_type, problem.settings, labels)


def _planner(
    events: EventSchema,
    edge_schema: EdgeSchema,
    labelled_type: str | None,
    settings: Settings,
    label_columns: list[str],
) -> RoutePlanner:
    labels = None
    are_inputs = edge_schema["delay_stated"] and takes_dated_labels(events)
    if are_inputs and 0 < len(label_columns) <= _MOST_LABEL_COLUMNS:
        labels = label_table(edge_schema, labelled_type, label_columns)
    return RoutePlanner(events, labelled_type, settings.tokens.directed, labels)
