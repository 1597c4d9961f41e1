"""The keys of every stored record. They are the format, whatever classes and fields are called."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Record:
    """Each word is a stored key, or `key:field` where the field has another name.

    The keys in `optional` are stored only where they have a value.
    """

    def __init__(self, words: str, optional: str = "") -> None:
        self._optional = optional.split()
        self._fields = {word.split(":")[0]: word.split(":")[-1] for word in words.split()}

    def encode(self, value: Any, **parts: Any) -> dict[str, Any]:
        """`parts` are keys that are encoded already."""
        record = {k: parts[k] if k in parts else getattr(value, f) for k, f in self._fields.items()}
        return record | {k: v for k in self._optional if (v := getattr(value, k)) is not None}

    def decode(self, kind: Callable[..., T], record: dict[str, Any], **parts: Any) -> T:
        """A key that an earlier format lacks is left to its field's default."""
        record = record | parts
        fields = self._fields | {key: key for key in self._optional}
        return kind(**{name: record[key] for key, name in fields.items() if key in record})


MANIFEST = Record("fingerprint complete checksums facts cost stamp")
FACTS = Record(
    "name nodes edge_rows features numbered synthetic ogb_name encoders notes warnings",
    "node_types labelled_type scheme period texts link_split",
)
SECTION = Record("name tokens width counted")
ARCHITECTURE = Record(
    "layout classes:outputs width layers heads classifier_layers members plain_sums",
    "numeric panel_width ignored",
)
CALIBRATION = Record("temperature positive bias threshold")
SCALE = Record("centre knee middle deviation edges widening")
RECIPE = Record(
    "classes features encoders statistics scaler exact_hops settings numbered graph",
    "task scheme labelled_type",
)
