"""Numerical functions that take and return arrays, and know nothing of storage or of Ray.

Importing this package makes sure that Numba has a folder in which to cache compiled code.
"""

import os
import tempfile

from numba import config, njit

try:
    njit(cache=True)(lambda: None)  # This looks for the folder and compiles nothing.
except RuntimeError:  # Neither the package nor the home folder is writable.
    _cache = tempfile.TemporaryDirectory(prefix="satg-numba", ignore_cleanup_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = _cache.name  # The workers of a private Ray inherit it.
    config.reload_config()
