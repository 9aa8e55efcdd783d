"""Shares NVRTC's options out. NVRTC only makes PTX here, so it would ignore those for ptxas."""

import os
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

_ARCH = {"arch", "gpu-architecture"}
_RELOCATABLE = {"rdc", "relocatable-device-code"}
_FLUSHING = {"ftz", "use_fast_math"}
_PTXAS = {"Xptxas", "ptxas-options"}
_WITH_VALUE = _ARCH | _PTXAS | {"maxrregcount"}
_REFUSED = {"dlto", "dlink-time-opt", "ewp", "extensible-whole-program", "optix-ir"}
_ALSO_FOR_LINKER = {
    "G": "-g",
    "device-debug": "-g",
    "lineinfo": "-lineinfo",
    "generate-line-info": "-lineinfo",
}


class Flags(NamedTuple):
    compiler: list[str]
    linker: list[str]
    tuning: list[str]
    """More for the linker, which the code can do without."""


def warn_ignored(options: str, reason: str) -> None:
    warnings.warn(f"warpslab ignores {options}: {reason}", RuntimeWarning, stacklevel=2)


def split_options(options: Sequence[str], arch: str) -> Flags:
    """The user's options with CuPy's defaults, for a GPU such as "90"."""
    if os.environ.get("CUPY_CUDA_COMPILE_WITH_DEBUG", "0") not in ("", "0"):
        options = [*options, "--device-debug"]
    compiler, linker, names, target = ["-rdc=true", "-default-device"], [], set(), arch
    tuning: list[str] = []
    remaining = iter(options)
    for option in remaining:
        # Without a dash it is the value of the option before it, and has no name.
        flag = re.fullmatch(r"-+([^= ]*)[= ]?(.*)", option.strip(), re.DOTALL)
        name, value = flag.groups() if flag else ("", "")
        names.add(name)
        if name in _WITH_VALUE:
            value = value or next(remaining, "")
        if name in _REFUSED:
            raise ValueError(f"with {option}, the code cannot be linked with the allocator")
        if name in _RELOCATABLE:
            if value == "false":
                warn_ignored(option, "only relocatable code can be linked with the allocator")
        elif name in _ARCH:
            if own := re.fullmatch(rf"(?:sm|compute)_({arch}[af]?)", value):
                target = own[1]
            else:
                warn_ignored(f"-arch={value}", f"the heap's GPU is sm_{arch}")
        elif name in _PTXAS:
            tuning += [f"-Xptxas={part}" for part in re.split(r"[, ]+", value)]
        elif name == "maxrregcount":
            tuning.append(f"-maxrregcount={value}")
        else:
            compiler.append(option)
            linker += [_ALSO_FOR_LINKER[name]] if name in _ALSO_FOR_LINKER else []
    if not names & _FLUSHING:
        compiler.append("-ftz=true")
    return Flags([*compiler, f"-arch=compute_{target}"], [*linker, f"-arch=sm_{target}"], tuning)
