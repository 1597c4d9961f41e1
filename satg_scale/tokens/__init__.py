"""The token families. The order of FAMILIES is that of the model's sequence."""

from satg_scale.tokens.edge_summaries import EdgeSummaries
from satg_scale.tokens.family import Inputs, TokenArrays, TokenFamily, TokenPart
from satg_scale.tokens.label_paths import LabelPaths
from satg_scale.tokens.label_rounds import LabelRounds
from satg_scale.tokens.label_shells import LabelShells
from satg_scale.tokens.label_walks import LabelWalks
from satg_scale.tokens.lengths import Lengths
from satg_scale.tokens.paths import Paths
from satg_scale.tokens.shells import Shells
from satg_scale.tokens.walks import Walks

FAMILIES: dict[str, TokenFamily] = {
    family.name: family
    for family in (
        Shells(),
        Walks(),
        EdgeSummaries(),
        Paths(),
        LabelShells(),
        LabelWalks(),
        LabelPaths(),
        LabelRounds(),
        Lengths(),
    )
}
