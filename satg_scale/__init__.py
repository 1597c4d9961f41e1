"""Predictions on graphs too large for one machine's memory.

The names in `__all__` are the whole Python interface. The modules below are private.
"""

from typing import TYPE_CHECKING, Any

from satg_scale.errors import InputError, SatgError, StoreError

if TYPE_CHECKING:
    from satg_scale.api import (
        compare,
        evaluate,
        explain,
        open_tokens,
        plan,
        precompute,
        predict,
        run,
        schema,
        train,
    )
    from satg_scale.result import Result

__all__ = ["InputError", "Result", "SatgError", "StoreError"]
__all__ += ["compare", "evaluate", "explain", "open_tokens", "plan", "precompute"]
__all__ += ["predict", "run", "schema", "train"]


def __getattr__(name: str) -> Any:
    """Import the functions on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from satg_scale import api

    return getattr(api, name)
