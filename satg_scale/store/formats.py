"""The keys of every stored record. They are the format, whatever classes and fields are called."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Record:
    """Each word is a stored key, or `key:field` where the field has another name."""

    def __init__(self, words: str) -> None:
        self._fields = {word.split(":")[0]: word.split(":")[-1] for word in words.split()}

    def encode(self, value: Any, **parts: Any) -> dict[str, Any]:
        """`parts` are keys that are encoded already."""
        return {k: parts[k] if k in parts else getattr(value, f) for k, f in self._fields.items()}

    def decode(self, kind: Callable[..., T], record: dict[str, Any], **parts: Any) -> T:
        """A key that an earlier format lacks is left to its field's default."""
        record = record | parts
        return kind(**{name: record[key] for key, name in self._fields.items() if key in record})


MANIFEST = Record("fingerprint complete checksums facts cost stamp")
FACTS = Record("name nodes edge_rows features numbered synthetic ogb_name encoders notes warnings")
SECTION = Record("name tokens width counted")
ARCHITECTURE = Record(
    "layout classes:outputs width layers heads classifier_layers members plain_sums"
)
CALIBRATION = Record("temperature positive bias threshold")
RECIPE = Record("classes features encoders statistics scaler exact_hops settings numbered graph")
