"""What was understood of the input, gathered as it is read."""

from dataclasses import dataclass, field
from typing import Protocol


class _Remarked(Protocol):
    @property
    def notes(self) -> list[str]: ...

    @property
    def warnings(self) -> list[str]: ...


@dataclass(frozen=True)
class Summary:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def warn(self, line: str) -> None:
        self.warnings.append(line)

    def take(self, other: _Remarked) -> None:
        self.notes.extend(other.notes)
        self.warnings.extend(other.warnings)
