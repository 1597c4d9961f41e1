"""Describe the tokens of formats 1 to 4 as operators on signals.

Those formats saved only a group's name and shape, and derived the rest from the settings. The
rules by which they did so are frozen here, so that today's are free to change.
"""

from itertools import product
from typing import Any

# Each name stood for an operator, a signal and a normalisation.
_GROUPS = {
    "shells": ("shell", "features", None),
    "walks": ("walk", "features", "symmetric"),
    "paths": ("walk", "features", "mean"),
    "edge-summaries": ("summary", "edges", None),
    "label-shells": ("shell", "labels", None),
    "label-walks": ("walk", "labels", "symmetric"),
    "label-paths": ("walk", "labels", "mean"),
    "label-rounds": ("rounds", "labels", None),
    "lengths": ("length", "tokens", None),
    "link-walks": ("walk", "components", "symmetric"),
    "link-balls": ("minhash", "ids", None),
    **dict.fromkeys(("shared", "ends", "product"), ("pair", "ends", None)),
}


def describe_group(group: dict[str, Any], recipe: dict[str, Any]) -> dict[str, Any]:
    operator, signal, normalisation = _GROUPS[group["name"]]
    count, paths = len(group["tokens"]), []
    if normalisation == "mean":
        hops = recipe["settings"]["label_walk_hops" if signal == "labels" else "walk_hops"]
        paths = [(), *_paths(recipe, hops)][-count:]  # Timed labels begin with the empty path.
    elif operator in ("walk", "minhash"):
        paths = [(0,) * length for length in range(1, count + 1)]
    described = {"operator": operator, "signal": signal, "normalisation": normalisation}
    return group | described | {"paths": paths}


def link_groups(recipe: dict[str, Any]) -> list[dict[str, Any]]:
    """Describe what a model of links computed for each node, which it did not list."""
    settings = recipe["settings"]
    shapes = (
        ("link-walks", "walk", settings["walk_hops"], min(len(recipe["features"]), 128)),
        ("link-balls", "ball", settings["hops"], settings["sketch_size"]),
    )
    groups = []
    for name, stem, count, width in shapes:
        if count and width:
            tokens = [f"{stem} {number}" for number in range(1, count + 1)]
            group = {"name": name, "tokens": tokens, "width": width, "counted": False}
            groups.append(describe_group(group, recipe))
    return groups


def _paths(recipe: dict[str, Any], hops: int) -> list[tuple[int, ...]]:
    """List every relation, then up to six paths of two steps and two of each greater length."""
    directed, schema = int(recipe["settings"]["directed"]), recipe["edge_schema"]
    types = schema["types"] if schema else [{"source": None, "target": None}]

    def is_possible(path: tuple[int, ...]) -> bool:
        reached = {recipe["labelled_type"]}
        for relation in path:
            source, target = (types[relation >> directed][end] for end in ("source", "target"))
            ways = [(source, target), (target, source)]
            ways = [ways[relation % 2]] if directed else ways
            reached = {end for start, end in ways if start is None or reached & {start, None}}
        return bool(reached)

    relations = range(len(types) << directed)
    pairs = list(filter(is_possible, product(relations, relations)))
    pairs = sorted(pairs, key=lambda pair: (pair[1] != pair[0] ^ directed, sum(pair)))[:6]
    paths: list[tuple[int, ...]] = [(relation,) for relation in relations]
    if hops > 1:
        paths += pairs
    for length in range(3, hops + 1):
        paths += list(filter(is_possible, ((pair * length)[:length] for pair in pairs)))[:2]
    return paths
