"""Questions that are kept with a stored graph, and asked when its labels are trained on."""

from collections.abc import Mapping

from satg_scale.data.summary import Summary
from satg_scale.settings import Settings


def open_questions(questions: Mapping[str, str | None], settings: Settings) -> list[str]:
    """Return those that their setting has not settled."""
    train = settings.train
    given = {"task": train.task != "auto", "split": train.custom_split is not None, None: False}
    return [question for question, setting in questions.items() if not given[setting]]


def refuse_if_open(questions: Mapping[str, str | None], settings: Settings) -> None:
    Summary(questions=open_questions(questions, settings)).refuse_if_in_doubt()
