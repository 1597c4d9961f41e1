"""What was understood of the tables, gathered as they are read."""

from dataclasses import dataclass, field

from satg_scale.data.tables.view import View


@dataclass(frozen=True)
class Summary:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def warn(self, line: str) -> None:
        self.warnings.append(line)

    def take(self, view: View) -> None:
        self.notes.extend(view.notes)
        self.warnings.extend(view.warnings)
