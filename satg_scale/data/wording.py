"""Comparing the user's words, and quoting them in messages."""

import shlex
import unicodedata
from collections.abc import Sequence


def folded(name: str) -> str:
    """Return the form in which column names are compared."""
    return name.strip().casefold()


def shown(value: object) -> str:
    """Return a user's value, quoted and cut short for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[object], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more


def argument(text: str) -> str:
    """Return a user's text as it is typed after an option."""
    if not any(unicodedata.category(letter) in ("Cc", "Cf") for letter in text):
        return shlex.quote(text)
    # A terminal would obey control characters, so they are escaped as Bash and zsh read them.
    return "$'" + text.encode("unicode_escape").decode().replace("'", "\\'") + "'"
