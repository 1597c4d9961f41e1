"""The operators that make tokens. A model's sequence has them in the order of this table."""

from satg_scale.tokens.operators.base import Operator
from satg_scale.tokens.operators.diffusion import Diffusion
from satg_scale.tokens.operators.history import History
from satg_scale.tokens.operators.length import Length
from satg_scale.tokens.operators.minhash import MinHash
from satg_scale.tokens.operators.rounds import Rounds
from satg_scale.tokens.operators.shell import Shell
from satg_scale.tokens.operators.summary import EdgeSummary
from satg_scale.tokens.operators.walk import Walk

__all__ = ["OPERATORS", "Operator"]

OPERATORS: dict[str, Operator] = {
    "shell": Shell(),
    "history": History(),
    "summary": EdgeSummary(),
    "walk": Walk(),
    "diffusion": Diffusion(),
    "rounds": Rounds(),
    "length": Length(),
    "minhash": MinHash(),
}
