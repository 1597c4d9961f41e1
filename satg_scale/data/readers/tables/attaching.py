"""Finding each table's ids, references, time and labels, before any row is joined."""

from dataclasses import dataclass, field, replace

from satg_scale.data.base import Schema
from satg_scale.data.duck import DuckDB
from satg_scale.data.readers.tables.edges.bipartite import EndIds
from satg_scale.data.readers.tables.edges.columns import EdgeColumns, attach_edges
from satg_scale.data.readers.tables.excluded import check_named, excluded_columns
from satg_scale.data.readers.tables.files.input_table import InputTable
from satg_scale.data.readers.tables.nodes import id_columns
from satg_scale.data.readers.tables.nodes.id_columns import IdColumn
from satg_scale.data.readers.tables.nodes.label_columns import LabelColumns, reserved_columns
from satg_scale.data.readers.tables.specs import NODE_TYPE, TableSpec, TableSpecs
from satg_scale.data.readers.tables.sql_table import SqlTable
from satg_scale.data.readers.tables.times.borrowed import TableTimes
from satg_scale.data.readers.tables.times.column import TimeColumn
from satg_scale.data.summary import Summary
from satg_scale.data.wording import folded
from satg_scale.errors import InputError
from satg_scale.settings import Settings

_SMALL_TABLE = 256  # A reference to a table of so few rows is a category too.


@dataclass
class AttachedTables:
    db: DuckDB
    specs: TableSpecs
    settings: Settings
    saved: Schema | None
    summary: Summary
    ids: dict[str | None, IdColumn | None] = field(default_factory=dict)  # Each type has an entry.
    row_times: dict[str | None, TimeColumn] = field(default_factory=dict)
    edges: list[EdgeColumns] = field(default_factory=list)
    labelled: TableSpec | None = None
    labels: LabelColumns | None = None  # A saved model reads none.

    @property
    def labels_on_rows(self) -> bool:
        """Whether the labelled rows are events, each to be predicted at its own time."""
        if self.saved:
            return bool(self.saved.event_schema and self.saved.event_schema["labels_on_rows"])
        spec = self.labelled
        if not spec or spec.labels or spec.options.label_time_column or self.specs.target:
            return False
        return spec.name in self.row_times or (bool(spec.types) and not self._is_referred_to(spec))

    def attach(self) -> None:
        self.ids = {spec.name: self._attach_ids(spec.table, spec) for spec in self.specs.nodes}
        self.labelled = labelled = self.specs.labelled(self.saved)
        label_table = None
        if labelled and not self.saved:
            label_table = self._attach_ids(labelled.labels, labelled)
        times = TableTimes({spec.name: spec for spec in self.specs.nodes}, dict(self.ids))
        self.edges = [self._attach_references(spec, times) for spec in self.specs.edges]
        for spec in self.specs.nodes:
            if (ids := self.ids[spec.name]) and (time := times.of(spec, ids.view)):
                self.row_times[spec.name] = time
                self.ids[spec.name] = IdColumn(time.view, ids.column)
        self._settle_types(label_table)
        self.edges = [self._with_nodes_of_its_own(each) for each in self.edges]
        if self.labelled and not (self.saved or self.specs.target):
            self._find_labels(self.labelled, label_table)
        if not self.saved:
            self._check_named_columns(label_table)
        self.edges = list(map(self._with_categories, self.edges))
        for each in self.edges:
            each.note_unused(self.summary)

    def edges_named(self, name: str | None) -> EdgeColumns | None:
        """Return the references of a type of node, if its table has any."""
        found = (each for each in self.edges if each.id_column is not None)
        return next((each for each in found if each.spec.name == name), None)

    def _is_referred_to(self, spec: TableSpec) -> bool:
        is_named = any(spec.name in other.types for other in self.specs.edges)
        return spec.section != "edges" and is_named

    def _attach_ids(self, table: InputTable | None, spec: TableSpec) -> IdColumn | None:
        if table is None:
            return None
        if spec.section == "tables":
            view = table.attach(self.db, id_columns.expected_ids(spec.options), spec.options)
            self.summary.take(view)
            flag = f"id_column under {spec.title}"
            return IdColumn(view, view.require(spec.options.id_column or "id", flag))
        ids = id_columns.attach_ids(self.db, table, spec.options, self.summary)
        saved = self.saved.key_columns if self.saved else None
        if saved and not spec.options.id_column and (name := saved["ids"].get(spec.name or "")):
            column = ids.view.find(name)
            return ids if column is None else IdColumn(ids.view, column)
        return ids

    def _attach_references(self, spec: TableSpec, times: TableTimes) -> EdgeColumns:
        assert spec.table is not None
        ids = self.ids[spec.name] if self._is_referred_to(spec) else None
        if spec.section == "edges":
            sources = self.ids[spec.types[0]]
            view, references = attach_edges(self.db, spec, sources, self.saved, self.summary)
        else:
            view = ids.view if ids else spec.table.attach(self.db, spec.header_hints, spec.options)
            references = tuple(
                view.require(key, f"references under {spec.title}") for key in spec.keys
            )
            if not ids:
                self.summary.take(view)
        id_column = ids.column if ids else None
        if spec is self.labelled and not ids:
            view, id_column = _with_ids(view, spec, references)
            if not view.names[id_column]:
                self.summary.note(f"{view.name} has no ids, so its rows are counted from 0")
        elif not ids and spec.section == "tables":
            self._check_key(view, spec)
        seen = len(view.warnings)
        if time := times.of(spec, view):
            self.summary.warnings.extend(time.view.warnings[seen:])
        return EdgeColumns.of(
            spec, time.view if time else view, references, id_column, time, self.saved
        )

    def _check_key(self, view: SqlTable, spec: TableSpec) -> None:
        """Nothing refers to this key, but rows that were exported twice would count twice."""
        if (name := spec.options.id_column) and name != self.settings.tables.id_column:
            column = view.require(name, f"id_column under {spec.title}")
            id_columns.refuse_repeats(view, f"({IdColumn(view, column).query})")

    def _settle_types(self, label_table: IdColumn | None) -> None:
        """Give the ends of a lone table of edges two types, if they have two."""
        edges = self.edges[0]
        if self.specs.typed:
            for each in self.edges if not self.saved else ():
                if each.spec.section == "edges":
                    EndIds(each, self.ids[each.spec.types[0]]).ask_if_given_one_type(self.summary)
            return
        ends, choice = EndIds(edges, self.ids[None], label_table), edges.spec.options.bipartite
        for_links = self.settings.train.task == "link"
        if choice == "auto" and not self.saved and ends.are_two_types(for_links, self.summary):
            choice = "yes"
        if choice == "yes":
            types, of_nodes, of_labels = ends.two_types(self.summary)
        elif edges.spec is self.labelled:
            types, of_nodes, of_labels = (NODE_TYPE, NODE_TYPE), NODE_TYPE, NODE_TYPE
        else:
            return
        self.specs = specs = self.specs.with_types(types, of_nodes, of_labels)
        self.ids = {name: self.ids[None] if name == of_nodes else None for name in types}
        self.edges = [replace(edges, spec=specs.edges[0])]
        of_type = next(spec for spec in specs.nodes if spec.name == of_labels)
        self.labelled = specs.edges[0] if edges.spec is self.labelled else of_type

    def _with_nodes_of_its_own(self, edges: EdgeColumns) -> EdgeColumns:
        """Make nodes of the labelled rows, and keep their labels out of every history but one."""
        spec, view = edges.spec, edges.view
        if spec is not self.labelled or edges.id_column is None:
            return edges
        if spec.name not in self.ids:
            nodes = sorted([*self.specs.nodes, spec], key=lambda each: str(each.name))
            self.specs = replace(self.specs, nodes=nodes)
            self.ids[spec.name] = IdColumn(view, edges.id_column)
            if edges.time:
                self.row_times[spec.name] = edges.time
        options = replace(spec.options, label_column=spec.label_column)
        reserved = reserved_columns(view.names, options, spec.labels is not None)
        labels: list[int] = []
        if self.labels_on_rows:
            labels = LabelColumns(spec.name, options, self.ids[spec.name], None).columns
        return replace(
            edges,
            columns=tuple(column for column in edges.columns if column not in reserved),
            inputs=tuple(column for column in edges.inputs if column not in reserved),
            outcomes=tuple(dict.fromkeys([*labels, *edges.outcomes])),
        )

    def _find_labels(self, spec: TableSpec, label_table: IdColumn | None) -> None:
        options = replace(spec.options, label_column=spec.label_column)
        time = self.row_times.get(spec.name) if self.labels_on_rows else None
        if self.labels_on_rows and options.label_delay and not time:
            raise InputError("--label-delay counts from each row's time: add --time-column.")
        self.labels = LabelColumns(spec.name, options, self.ids[spec.name], label_table, time)

    def _with_categories(self, edges: EdgeColumns) -> EdgeColumns:
        """A model keeps the categories that it has, however their tables have grown since."""
        if not edges.spec.keys:
            return edges
        small = []
        for column, name in zip(edges.references, edges.spec.types, strict=True):
            ids = self.ids[name]
            is_labelled = self.labelled and name == self.labelled.name
            is_fixed = name not in self.row_times and not is_labelled
            if self.saved or (ids and is_fixed and self.db.count(ids.view.sql) <= _SMALL_TABLE):
                small.append(column)
        small = [c for c in small if c not in excluded_columns(edges.view, edges.spec.options)]
        categories = {*edges.view.categories, *(edges.view.names[column] for column in small)}
        view = replace(edges.view, categories=categories)
        return replace(edges, view=view, inputs=(*edges.inputs, *small))

    def _check_named_columns(self, label_table: IdColumn | None) -> None:
        """The command may name a column of any table, and a TOML section only one of its own."""
        sections = [(each.spec, [each.view]) for each in self.edges]
        for spec in reversed(self.specs.nodes):
            tables = self.ids[spec.name], label_table if spec is self.labelled else None
            sections.insert(0, (spec, [each.view for each in tables if each]))
        views = [view for _, of_section in sections for view in of_section]
        stated = {
            choice.rpartition("=")[0] for s, _ in sections for choice in s.options.column_type
        }
        check_named((n for n in stated if n and folded(n) != "label"), views, "--column-type")
        for option in ("exclude", "outcome_column"):
            flag, of_command = (
                f"--{option.replace('_', '-')}",
                getattr(self.settings.tables, option),
            )
            check_named(of_command, views, flag)
            for spec, of_section in sections if self.specs.typed else ():
                own = (name for name in getattr(spec.options, option) if name not in of_command)
                check_named(own, of_section, flag)


def _with_ids(view: SqlTable, spec: TableSpec, references: tuple[int, ...]) -> tuple[SqlTable, int]:
    """Return labelled rows with their column of ids. Without one, they are counted from 0."""
    column = view.find(spec.options.id_column or "id")
    if spec.options.id_column:
        column = view.require(spec.options.id_column, f"id_column under {spec.title}")
    elif spec.labels:
        raise InputError(f"{spec.title} has labels apart, so name its ids with id_column.")
    if column is None or (column in references and not spec.options.id_column):
        return view.with_row_numbers(), len(view.names)
    return view, column
