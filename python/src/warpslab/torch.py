"""PyTorch extensions whose kernels allocate from a heap. Importing this does not import PyTorch."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from ._library import FOLDER
from ._linking import device_library, include_dir

__all__ = ["extension_arguments"]


def extension_arguments(
    *,
    extra_cuda_cflags: Sequence[str] = (),
    extra_include_paths: Sequence[str] = (),
    extra_ldflags: Sequence[str] = (),
    cuda_home: str | Path | None = None,
) -> dict[str, list[str]]:
    """Keyword arguments for `load` and `load_inline` of `torch.utils.cpp_extension`.

    The lists given here are added to ours. Those two functions have no device link, so these
    arguments have GCC run one just before its own, with the toolkit in `cuda_home`, or else PyTorch's.
    """
    if any(
        isinstance(flags, str) for flags in (extra_cuda_cflags, extra_include_paths, extra_ldflags)
    ):
        raise TypeError("the flags and paths are sequences of strings")
    if cuda_home is None:
        from torch.utils.cpp_extension import CUDA_HOME

        cuda_home = CUDA_HOME
    if cuda_home is None or not (tools := Path(cuda_home, "bin")).joinpath("nvcc").exists():
        raise ValueError(f"an extension needs nvcc, which is not in {cuda_home}: set CUDA_HOME")
    # -I keeps the script's folder, which has a torch.py, off the interpreter's path.
    wrapper = [sys.executable, "-I", FOLDER / "_device_link.py", tools, device_library()]
    if any("," in str(part) for part in wrapper):
        raise ValueError(f"GCC cannot run a path that holds a comma: {wrapper}")
    return {
        "extra_cuda_cflags": ["-rdc=true", *extra_cuda_cflags],
        "extra_include_paths": [str(include_dir()), *extra_include_paths],
        "extra_ldflags": ["-wrapper", shlex.quote(",".join(map(str, wrapper))), *extra_ldflags],
    }
