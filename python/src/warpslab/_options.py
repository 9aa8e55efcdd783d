"""Shares NVRTC's options out. NVRTC only makes PTX here, so it would ignore those for ptxas."""

import os
import re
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


def split_options(options: Sequence[str], arch: str) -> Flags:
    """The user's options with CuPy's defaults, for a GPU such as "90"."""
    if os.environ.get("CUPY_CUDA_COMPILE_WITH_DEBUG", "0") not in ("", "0"):
        options = [*options, "--device-debug"]
    compiler, linker, names, target = ["-rdc=true", "-default-device"], [], set(), arch
    remaining = iter(options)
    for option in remaining:
        name, value = [*re.split(r"[= ]", option.strip().lstrip("-"), maxsplit=1), ""][:2]
        names.add(name)
        if name in _WITH_VALUE:
            value = value or next(remaining, "")
        if name in _REFUSED or (name in _RELOCATABLE and value == "false"):
            raise ValueError(f"with {option}, the code cannot be linked with the allocator")
        if name in _ARCH:
            if not (own := re.fullmatch(rf"(?:sm|compute)_({arch}[af]?)", value)):
                raise ValueError(f"the options ask for {value}, but the heap's GPU is sm_{arch}")
            target = own[1]
        elif name in _PTXAS:
            linker += [f"-Xptxas={flag}" for flag in re.split(r"[, ]+", value)]
        elif name == "maxrregcount":
            linker.append(f"-maxrregcount={value}")
        elif name not in _RELOCATABLE:
            compiler.append(option)
            linker += [_ALSO_FOR_LINKER[name]] if name in _ALSO_FOR_LINKER else []
    if not names & _FLUSHING:
        compiler.append("-ftz=true")
    return Flags([*compiler, f"-arch=compute_{target}"], [*linker, f"-arch=sm_{target}"])
