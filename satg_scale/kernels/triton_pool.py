"""The pooling kernel for a GPU. It keeps the order of the CPU's, and so gives the same bits.

One warp takes one row of the matrix and some of the table's columns.
"""

from typing import Any

import triton
import triton.language as tl

MOST_COLUMNS = 256
LOADS_IN_FLIGHT = 8  # The loop over a row's indices is unrolled so far, and its loads overlap.


@triton.jit
def pool_rows(
    offsets: tl.tensor,
    indices: tl.tensor,
    table: tl.tensor,
    results: tl.tensor,
    width: tl.constexpr,
    tile: tl.constexpr,
    unrolled: tl.constexpr,
    unsigned: tl.constexpr,
) -> None:
    """Add float16 rows to float32 results. Or, given an `unsigned` type, take minima in that."""
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    stop = tl.load(offsets + row + 1)
    pooled = tl.load(results + row * width + columns, columns < width)
    if unsigned is not None:
        pooled = pooled.to(unsigned, bitcast=True)
    for first in range(tl.load(offsets + row), stop, unrolled):
        for step in tl.static_range(unrolled):
            is_listed = first + step < stop
            neighbour = tl.load(indices + first + step, is_listed, 0).to(tl.int64)
            addresses = table + neighbour * width + columns
            mask = columns < tl.where(is_listed, width, 0)
            if unsigned is None:
                added = pooled + tl.load(addresses, mask, 0.0).to(tl.float32)
                pooled = tl.where(mask, added, pooled)  # Adding 0 would change a result of -0.
            else:
                values = tl.load(addresses, mask, -1).to(unsigned, bitcast=True)
                pooled = tl.where(values < pooled, values, pooled)
    pooled = pooled.to(results.dtype.element_ty, bitcast=True)
    tl.store(results + row * width + columns, pooled, columns < width)


def constants(width: int, integer_bytes: int) -> dict[str, Any]:
    """Return what the kernel is compiled for. A table of floats has no `integer_bytes`."""
    return {
        "width": width,
        "tile": min(triton.next_power_of_2(width), MOST_COLUMNS),
        "unrolled": LOADS_IN_FLIGHT,
        "unsigned": {0: None, 2: tl.uint16, 4: tl.uint32}[integer_bytes],
    }
