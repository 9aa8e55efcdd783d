"""Says whether Numba-CUDA's internals are those we were tested with, and readies it."""

from importlib import metadata

import numpy as np

TESTED = "0.30."

try:
    FOUND = metadata.version("numba-cuda")
except metadata.PackageNotFoundError:
    FOUND = "an unknown release"
IS_TESTED = FOUND.startswith(TESTED)

# Numba-CUDA 0.30 compiles nothing without this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)
