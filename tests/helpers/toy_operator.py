"""A token operator in one file: the greatest value of each column among a node's neighbours."""

from functools import partial

import numpy as np

from satg_scale.engine import Cost
from satg_scale.tokens import Operator, TokenGroup
from satg_scale.tokens.signals import DENSE_SIGNALS


class Maximum(Operator):
    store_stages = {"maxima": "maxima"}  # noqa: RUF012

    def plan(self, problem):
        shape = {"tokens": ("maximum 1",), "width": problem.width}
        return [TokenGroup(name="maxima", operator="maximum", signal="features", **shape)]

    def recipe(self, group, inputs):
        signal = DENSE_SIGNALS[group.signal].digest(inputs)
        return {"graph": inputs.view.graph.digest, "signal": signal}

    def fill(self, stage, group, inputs, part):
        signal = DENSE_SIGNALS[group.signal].columns(stage, inputs)
        stage.fill_each(part.means, partial(_maxima, signal, inputs.view.graph, part.examples))

    def cost(self, group, problem):
        table = 2 * problem.nodes * group.width
        return Cost(seconds=1, min_memory=table, memory=table)


def _maxima(signal, graph, examples, chunk):
    table = np.vstack(list(map(signal.read, graph.keys.chunks)))
    lists, _weights = graph.take(examples.rows(chunk))
    neighbours = np.split(lists.indices, lists.offsets[1:-1])
    return [np.array([table[nodes].max(axis=0, initial=0) for nodes in neighbours])]
