"""Finding other tables that spell each link out, and so give a held-out one away."""

import numpy as np

from satg_scale.graph import View
from satg_scale.graph.link_samples import draw_test_set
from satg_scale.graph.links import Links

SPELLED_OUT = (
    "Nearly every held-out link still has a path through a third node, as from a user through an "
    "order to its item, so a random split is no test. Leave out the tables of that path, or give "
    "all tables their times and split by time."
)
_SAMPLE, _FEWEST = 200, 20
_NEARLY_ALL, _MOST_BY_CHANCE = 0.96, 0.5


def are_spelled_out(view: View, links: Links) -> bool:
    """Return whether the ends of nearly all held-out links, and of few other pairs, are two apart.

    Nodes of two types have a common neighbour only through another table.
    """
    if links.types[0] == links.types[1]:
        return False
    pairs = draw_test_set(view, links, [0])
    if min(len(pairs.links), len(pairs.negatives)) < _FEWEST:
        return False
    of_links = _share_with_common_neighbour(view, pairs.links)
    of_others = _share_with_common_neighbour(view, pairs.negatives)
    return of_links > _NEARLY_ALL and of_others < _MOST_BY_CHANCE


def _share_with_common_neighbour(view: View, pairs: np.ndarray) -> float:
    pairs = pairs[:: len(pairs) // _SAMPLE + 1]
    nodes, ends = np.unique(pairs, return_inverse=True)
    lists, _weights = view.graph.take(nodes)
    neighbours = np.split(lists.indices, lists.offsets[1:-1])
    found = [np.isin(neighbours[a], neighbours[b]).any() for a, b in ends.reshape(-1, 2)]
    return float(np.mean(found))
