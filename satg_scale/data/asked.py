"""What a command asks of a numbered source, whose format has no options of its own."""

from dataclasses import dataclass

from satg_scale.data.base import Part, Saved, Source
from satg_scale.store import files


@dataclass(frozen=True)
class Asked:
    task: str = "auto"
    directed: bool = False
    saved: Saved | None = None  # how a model's training graph was read

    @property
    def label_task(self) -> str:
        """What the labels are read for. Links and clusters take them as they come."""
        return self.task if self.task in ("classify", "regress", "multilabel") else "auto"

    def mark(self, part: Part, content: str) -> str:
        """A part's fingerprint, from that of its content."""
        if part == "labels" and self.label_task != "auto":
            return files.fingerprint([content, self.label_task])
        return content


class NumberedSource(Source):
    asked = Asked()  # set before the source is first fingerprinted or opened
