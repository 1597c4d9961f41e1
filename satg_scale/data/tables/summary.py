"""What was understood of the tables, gathered as they are read."""

from dataclasses import dataclass, field

from satg_scale.data.tables.sql_table import SqlTable


@dataclass(frozen=True)
class Summary:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def warn(self, line: str) -> None:
        self.warnings.append(line)

    def take(self, view: SqlTable) -> None:
        self.notes.extend(view.notes)
        self.warnings.extend(view.warnings)
