"""Refuses a Numba-CUDA whose internals we have not been tested with, and readies the others."""

from importlib import metadata

import numpy as np

_TESTED = "0.30."

try:
    _found = metadata.version("numba-cuda")
except metadata.PackageNotFoundError:
    _found = "none"
if not _found.startswith(_TESTED):
    raise ImportError(f"warpslab.numba needs numba-cuda {_TESTED}*, and found {_found}")

# Numba-CUDA 0.30 compiles nothing without this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)
