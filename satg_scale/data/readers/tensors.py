"""Arrays of other libraries as NumPy's or SciPy's. They are recognised by what they can do."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from satg_scale.errors import InputError


def convert(value: Any) -> Any:
    """Return a NumPy array, or a SciPy CSR matrix for anything sparse. None stays None."""
    if value is None:
        return None
    if hasattr(value, "tocsr"):
        return value.tocsr()
    if hasattr(value, "as_tensor"):  # PyG's EdgeIndex
        value = value.as_tensor()
    if hasattr(value, "sparse_sizes"):  # torch-sparse
        rows, columns, weights = value.coo()
        return _sparse(rows, columns, weights, value.sparse_sizes())
    if hasattr(value, "detach"):  # torch
        return _from_tensor(value.detach().cpu())
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(
            f"A {type(value).__name__} cannot be read as an array ({error}). Give rows of one "
            "length; of a PyG data set, pass its first graph."
        ) from error


def as_labels(value: Any) -> Any:
    """Convert a list to objects, or a NaN among text would become "nan"."""
    _check_row_order(value, "labels")
    return convert(np.array(value, object) if isinstance(value, list | tuple) else value)


def as_features(value: Any) -> Any:
    _check_row_order(value, "features")
    features = convert(value)
    return features.reshape(-1, 1) if len(shape_of(features)) == 1 else features


def shape_of(value: Any) -> tuple[int, ...]:
    """Return the shape of any kind of array, and nothing for what is no array."""
    if isinstance(value, list | tuple):
        return (len(value),)
    if hasattr(value, "sparse_sizes"):
        return tuple(value.sparse_sizes())
    return tuple(getattr(value, "shape", ()))


def _check_row_order(value: Any, name: str) -> None:
    """Refuse a pandas object whose index numbers the nodes otherwise than its rows do."""
    if not hasattr(value, "sort_index") or value.index.is_monotonic_increasing:
        return
    if value.index.dtype.kind in "iu" and value.index.max() < len(value):
        raise InputError(
            f"The index of the {name} numbers the rows in another order than they are in. If it "
            f"holds the nodes' numbers, pass {name}.sort_index(). If the first row is node 0, "
            f"pass {name}.to_numpy()."
        )


def _from_tensor(tensor: Any) -> Any:
    if str(tensor.layout) != "torch.strided":
        tensor = tensor.to_sparse_coo().coalesce()
        rows, columns = tensor.indices()
        return _sparse(rows, columns, tensor.values(), tensor.shape)
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy lacks bfloat16
    return (tensor.float() if narrow else tensor).numpy()


def _sparse(rows: Any, columns: Any, weights: Any, shape: Any) -> Any:
    values = np.ones(len(rows), bool) if weights is None or weights.ndim > 1 else convert(weights)
    return csr_array((values, (convert(rows), convert(columns))), tuple(shape))
