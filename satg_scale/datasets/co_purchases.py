"""The random graph behind `products-like`: classes of dense communities, tied by famous nodes.

Nodes are laid out on a line of *places*, on which every class and community is one run, and get
their ids afterwards. An edge is *near* (within a community, which makes the triangles) or *far*
(within a class or anywhere, drawn by fame, which makes the hubs). Each pair of places has one
owner, so runs of places can be drawn one at a time and never repeat each other's edges.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

CLASSES = 47
BLOCK_EDGES = 2**20

COMMUNITY_SIZE, COMMUNITY_SPREAD, LARGEST_COMMUNITY = 27, 0.9, 800  # a lognormal, cut off
NEAR_DRAWS = 0.42  # draws for each node, as a share of its community's size
NEAR_SHARE = 0.6  # about this share of the edges is near
FAME_TAIL = 1.95  # the Pareto exponent of the far degrees
FAR_WITHIN_CLASS = 0.75
STRAYS = 0.08  # the share of nodes whose class is drawn anew, whatever their community
AISLE, AISLE_SPREAD = 1000, 4.5  # its places, and the deviation of its effect on log sales


class CoPurchases:
    """`labels` holds each id's class; `edges()` draws exactly `edge_count` distinct pairs.

    With `aisles`, no edge reaches past the next aisle, and whole aisles sell well or badly. So the
    best sellers are bunched, and most nodes lie some hops from any.
    """

    def __init__(
        self, nodes: int, edge_count: int, outside: int, rng: np.random.Generator, aisles: bool
    ) -> None:
        self._nodes, self._edge_count, self._rng, self._aisles = nodes, edge_count, rng, aisles
        self._giant = giant = nodes - outside

        rank = np.arange(1, CLASSES + 1)
        shares = rng.permutation(np.exp(-((rank / 26) ** 3)) / rank)  # a few large, some very rare
        shares /= shares.sum()
        self._classes = _bounds(shares, giant - CLASSES) + np.arange(CLASSES + 1)
        drawn = COMMUNITY_SIZE * rng.lognormal(0, COMMUNITY_SPREAD, giant // 10)
        ends = np.cumsum(drawn.clip(3, LARGEST_COMMUNITY).astype(np.int64))
        self._communities = np.union1d(self._classes, ends[ends < giant])

        sizes = np.diff(self._communities)
        pull = rng.lognormal(0, 0.7, giant)
        self._pull = _running(pull)
        pull *= np.repeat(sizes, sizes)
        self._draws = _running(pull * (NEAR_DRAWS * (sizes @ sizes) / pull.sum()))
        famous = np.argsort(-pull * rng.lognormal(0, 0.7, giant))
        fame = np.empty(giant)
        fame[famous] = (np.arange(1, giant + 1) / (giant + 1)) ** (-1 / FAME_TAIL) - 1
        self._fame = _running(fame)

        # As in a sales ranking, well-connected nodes tend to get low ids.
        sales = np.concatenate([np.log(pull), np.full(outside, 2.0)]) + rng.normal(0, 2, nodes)
        if aisles:
            sales[:giant] += rng.normal(0, AISLE_SPREAD, giant // AISLE + 1).repeat(AISLE)[:giant]
        self._ids = np.empty(nodes, np.int32)
        self._ids[np.argsort(-sales)] = np.arange(nodes)

        # A chain holds the giant component together; past it, short pieces are the small ones.
        self._chained = np.concatenate([np.ones(giant, bool), rng.random(outside) < 0.17])
        self._chained[[giant - 1, nodes - 1]] = False

        classes = rng.choice(CLASSES, nodes, p=shares).astype(np.int8)
        loyal = rng.random(giant) >= STRAYS
        loyal[self._classes[:-1]] = True  # so that no class is empty
        classes[:giant][loyal] = np.repeat(np.arange(CLASSES), np.diff(self._classes))[loyal]
        self.labels = np.empty_like(classes)
        self.labels[self._ids] = classes

    def edges(self) -> Iterator[np.ndarray]:
        """Yield batches of shape (edges, 2), as ids."""
        small = self._chain(self._giant, self._nodes)
        wanted = self._edge_count - len(small)
        near, far = self._draws[self._communities], self._fame[self._communities]
        done = NEAR_SHARE * near / near[-1] + (1 - NEAR_SHARE) * far / far[-1]
        done = np.rint(done * wanted).astype(np.int64)  # edges owned before each community
        blocks = -(-wanted // BLOCK_EDGES)
        cuts = np.searchsorted(done, np.linspace(0, wanted, blocks + 1))
        cuts[-1] = len(done) - 1
        for first, last in pairwise(np.unique(cuts)):
            start, stop = self._communities[[first, last]]
            yield self._as_ids(self._block(start, stop, done[last] - done[first]))
        yield self._as_ids(small)

    def _block(self, start: int, stop: int, wanted: int) -> np.ndarray:
        """Return the keys of exactly `wanted` distinct edges, owned by places in [start, stop)."""
        chain = self._chain(start, stop)
        keys = _distinct(self._near(start, stop))
        room = int(0.9 * wanted) - len(chain)
        if len(keys) > room:  # one large community can be most of a small graph
            keys = self._rng.choice(keys, room, replace=False)
        keys = _distinct(np.concatenate([chain, keys]))
        while short := wanted - len(keys):
            fresh = _distinct(self._far(start, stop, int(2.2 * short) + 1000))
            fresh = fresh[keys[np.searchsorted(keys, fresh).clip(max=len(keys) - 1)] != fresh]
            fresh = self._rng.permutation(fresh)[:short]
            keys = np.sort(np.concatenate([keys, fresh]))
        return keys

    def _chain(self, start: int, stop: int) -> np.ndarray:
        places = start + np.flatnonzero(self._chained[start:stop])
        return places * self._nodes + places + 1

    def _near(self, start: int, stop: int) -> np.ndarray:
        counts = self._rng.poisson(np.diff(self._draws[start : stop + 1]))
        places = np.arange(start, stop)
        low, high = (np.repeat(ends, counts) for ends in _run_of(places, self._communities))
        sources, targets = np.repeat(places, counts), self._pick(self._pull, low, high)
        owned = _owns(sources, targets)
        keys = np.where(owned, sources * self._nodes + targets, targets * self._nodes + sources)
        return keys[sources != targets]

    def _far(self, start: int, stop: int, draws: int) -> np.ndarray:
        """Draw far edges, and keep the half of the draws that their source owns."""
        fame = np.diff(self._fame[start : stop + 1])
        sources = np.repeat(np.arange(start, stop), self._rng.poisson(draws * fame / fame.sum()))
        low, high = _run_of(sources, self._classes)
        anywhere = self._rng.random(len(sources)) >= FAR_WITHIN_CLASS
        low[anywhere], high[anywhere] = 0, self._giant
        if self._aisles:
            low, high = np.maximum(low, sources - AISLE), np.minimum(high, sources + AISLE)
        targets = self._pick(self._fame, low, high)
        return (sources * self._nodes + targets)[_owns(sources, targets) & (sources != targets)]

    def _pick(self, running: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Draw a place in each [low, high), by the weights whose running total is given."""
        points = running[low] + self._rng.random(len(low)) * (running[high] - running[low])
        return np.minimum(np.searchsorted(running, points, side="right"), high) - 1

    def _as_ids(self, keys: np.ndarray) -> np.ndarray:
        sources, targets = (self._ids[ends].astype(np.int64) for ends in divmod(keys, self._nodes))
        return np.stack(divmod(np.sort(sources * self._nodes + targets), self._nodes), axis=1)


def _owns(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The lower place owns a pair an odd distance apart, and the higher one the others."""
    return (sources < targets) == ((sources ^ targets) & 1).astype(bool)


def _run_of(places: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    run = np.searchsorted(bounds, places, side="right")
    return bounds[run - 1], bounds[run]


def _running(weights: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(weights)])


def _bounds(shares: np.ndarray, total: int) -> np.ndarray:
    return np.rint(_running(shares) * total).astype(np.int64)


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Sort and drop repeats, several times quicker than np.unique, which hashes."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]
