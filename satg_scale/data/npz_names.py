"""Which of an .npz file's arrays are the edges, the features, the labels and the split."""

from collections.abc import Iterable
from dataclasses import dataclass

from satg_scale.data.archive import Archive

EDGES = ("edges", "edge_index", "edge_list")
_CSR = ("data", "indices", "indptr", "shape")
_SCIPY = (*_CSR, "format", "row", "col", "_is_array")
# A published layout's own names, then those that people give the same thing.
_FEATURES = ("node_features", "attr_matrix"), ("features", "x", "X", "node_feat", "feat", "feats")
_LABELS = ("node_labels", "labels"), ("y", "Y", "target", "targets", "label", "node_label")
_MASKS = (
    (("train_masks",), ("train_mask",)),
    (("val_masks",), ("val_mask", "valid_mask", "valid_masks")),
    (("test_masks",), ("test_mask",)),
)


@dataclass(frozen=True)
class Names:
    edges: str | None  # None where the graph is a sparse matrix
    features: str | None  # None where they are sparse, or absent
    labels: str | None
    masks: list[str | None]
    informal: list[str]  # those of the above that no published layout has
    unused: list[str]

    @classmethod
    def of(cls, archive: Archive) -> "Names":
        informal: list[str] = []

        def pick(own: Iterable[str], usual: Iterable[str], matrix: bool = False) -> str | None:
            if found := [name for name in own if name in archive]:
                return found[0]
            for name in usual:
                plain = name in archive and not archive.holds_objects(name)
                if plain and (not matrix or len(archive.header(name).shape) == 2):
                    informal.append(name)
                    return name
            return None

        is_matrix = "adj_indptr" in archive or "format" in archive
        edges = pick(EDGES[:1], () if is_matrix else EDGES)
        features = pick(_FEATURES[0], () if "attr_data" in archive else _FEATURES[1], matrix=True)
        labels, masks = pick(*_LABELS), [pick(*names) for names in _MASKS]
        used = {edges, features, labels, *masks}
        if not edges:
            used.update([f"adj_{key}" for key in _CSR] if "adj_indptr" in archive else _SCIPY)
        if not features and "attr_data" in archive:
            used.update(f"attr_{key}" for key in _CSR)
        if not labels and "labels_data" in archive:
            used.update(f"labels_{key}" for key in _CSR)
        unused = [name for name in archive.names if name not in used]
        return cls(edges, features, labels, masks, informal, unused)

    def warnings(self, url: str) -> list[str]:
        if not self.unused:
            return []
        return [
            f"{url} has arrays that are not used: {', '.join(self.unused)}. Those that are read "
            "are named edge_index, x (a matrix), y, train_mask, val_mask and test_mask."
        ]
