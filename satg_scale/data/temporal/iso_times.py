"""SQL that reads a time in the manner of ISO 8601, or gives NULL.

DuckDB's own cast drops a trailing word such as PM, and takes BST for the time of Bangladesh. So it
is given only text that is known to be read rightly.
"""

from satg_scale.data.duck import literal

_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_OFFSET = r"[-+]\d\d(?::?\d\d)?"
_CASTABLE = literal(rf"^{_DATE}([T ]\d\d?:\d\d?(:\d\d?(\.\d+)?(Z|{_OFFSET})?)?)? *$")
_PARTS = ("day", "hour", "minute", "second", "half", "shift", "place")
_SPELT_OUT = literal(
    rf"^({_DATE})(?:T| +)(\d\d?)(:\d\d)?(:\d\d(?:\.\d+)?)? ?(?:([AaPp])\.?[Mm]\.?)? ?"
    rf"(?:Z|UTC|GMT|(?:UTC|GMT)?({_OFFSET})(?: [A-Z]{{3,5}})?|([A-Z]\w+/[\w/+-]+))? *$"
)


def iso_time(text: str, sql_type: str) -> str:
    """Return SQL that casts the SQL `text` to a TIMESTAMP or a TIMESTAMPTZ."""
    names = ", ".join(map(literal, _PARTS))
    parts = f"[regexp_extract({text}, {_SPELT_OUT}, [{names}])]"
    hour = (
        "CASE WHEN p.half = '' THEN p.hour WHEN try_cast(p.hour AS INT) BETWEEN 1 AND 12 THEN "
        "(try_cast(p.hour AS INT) % 12 + if(lower(p.half) = 'p', 12, 0))::VARCHAR END"
    )
    rewritten = (
        f"p.day || ' ' || {hour} || if(p.minute = '', ':00', p.minute) || "
        "if(p.second = '', ':00', p.second) || p.shift || if(p.place = '', '', ' ' || p.place)"
    )
    castable = (
        f"CASE WHEN regexp_matches({text}, {_CASTABLE}) THEN {text} "
        f"ELSE list_transform({parts}, lambda p: {rewritten})[1] END"
    )
    return f"try_cast({castable} AS {sql_type})"
