"""Tokens: each is an operator, such as a shell or a walk, applied to a signal on the nodes."""

from satg_scale.tokens.arrays import TokenArrays, TokenPart
from satg_scale.tokens.inputs import TokenInputs
from satg_scale.tokens.layout import Layout, TokenGroup
from satg_scale.tokens.operators import OPERATORS, Operator
