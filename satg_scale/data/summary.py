"""What was understood of the input, and what is still in doubt, gathered as it is read.

Where one reading fits, or one of several is safe, it is taken and *noted*. Where a wrong choice
would give a wrong result, a question is *asked*. A *warning* is for what leaves the result right.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from satg_scale.errors import InputError


class _Remarked(Protocol):
    @property
    def notes(self) -> list[str]: ...

    @property
    def warnings(self) -> list[str]: ...


@dataclass(frozen=True)
class Summary:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    # Each of these questions comes with the setting, if any, that settles it once it is given.
    for_training: dict[str, str | None] = field(default_factory=dict)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def warn(self, line: str) -> None:
        self.warnings.append(line)

    def ask(self, question: str) -> None:
        """Record a cause for doubt, with the exact option for each reading.

        The caller reads on by the likeliest reading, so that one refusal lists every question.
        """
        if question not in self.questions:
            self.questions.append(question)

    def ask_before_training(self, question: str, unless: str | None = None) -> None:
        """Record a question that only training on labels must settle. Tokens can do without."""
        self.for_training[question] = unless

    def take(self, other: _Remarked) -> None:
        self.notes.extend(other.notes)
        self.warnings.extend(other.warnings)
        for question in getattr(other, "questions", ()):
            self.ask(question)
        self.for_training.update(getattr(other, "for_training", {}))

    def refuse_if_in_doubt(self) -> None:
        if len(self.questions) == 1:
            raise InputError(self.questions[0])
        if self.questions:
            lines = (f"{number}. {line}" for number, line in enumerate(self.questions, 1))
            raise InputError(
                "\n".join([f"There are {len(self.questions)} things to settle:", *lines])
            )

    @contextmanager
    def questions_first(self) -> Iterator[None]:
        """List any open questions before an error, which a provisional reading may have caused."""
        try:
            yield
        except InputError as error:
            if not self.questions:
                raise
            self.ask(str(error))
            self.refuse_if_in_doubt()

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Refuse with every open question when the block ends, however it ends."""
        with self.questions_first():
            yield
        self.refuse_if_in_doubt()
