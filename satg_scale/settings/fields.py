"""Declaring a setting, and checking a value for it."""

import os
import re
from dataclasses import Field, field
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

from satg_scale.errors import InputError

Bounds = tuple[float, float] | None


def setting(default: Any, bounds: Bounds = None, flag: str = "") -> Any:
    """Declare a setting. With a `flag`, which is its help text, it is on the command line too."""
    return field(default=default, metadata={"bounds": bounds, "help": flag})


def type_of(declared: Field[Any]) -> Any:
    """Return a setting's type, without the None that stands for "not given"."""
    return get_args(declared.type)[0] if isinstance(declared.type, UnionType) else declared.type


def validated(name: str, value: Any, kind: Any, bounds: Bounds = None) -> Any:
    """Return the value as its setting's type, or raise an error that says what is allowed."""
    import pydantic

    if get_origin(kind) is tuple:
        return tuple(map(str, value if isinstance(value, list | tuple) else [value]))
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.item() if getattr(value, "ndim", None) == 0 else value  # Unwrap NumPy's.
    if bounds:
        kind = Annotated[kind, pydantic.Field(ge=bounds[0], le=bounds[1])]
    try:
        return pydantic.TypeAdapter(kind).validate_python(value, strict=True)
    except pydantic.ValidationError as error:
        allowed = error.errors()[0]["msg"].removeprefix("Input ")
        raise InputError(f"The setting {name} {allowed}, not {value!r}.") from None


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", text.strip().upper())
    if not match:
        raise InputError(f"Cannot read the memory size {text!r}. Write it as 2GiB or 500MB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))
