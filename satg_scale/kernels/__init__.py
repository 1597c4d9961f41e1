"""Arrays in, arrays out. Importing this first makes sure that Numba has a folder to cache in."""

import os
import tempfile

from numba import config, njit

try:
    njit(cache=True)(lambda: None)  # looks for the folder, and compiles nothing
except RuntimeError:  # a read-only install, and no writable home
    _cache = tempfile.TemporaryDirectory(prefix="satg-numba", ignore_cleanup_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = _cache.name  # the workers of a private Ray share it
    config.reload_config()
