"""Compiles CUDA C++ and links it with the allocator. This needs no GPU."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvrtc

from ._errors import Error
from ._library import calling_allocator
from ._linking import device_code, include_dir
from ._options import split_options, warn_ignored

# The first release that reads the allocator's limit on its own registers.
_LEAST_LINKER = (12, 9)


class CompileError(Error):
    """The source does not compile or link. The message has the compiler's log."""


class Program(NamedTuple):
    cubin: bytes
    symbols: dict[str, str]
    """The mangled name of each name expression."""


@functools.lru_cache(maxsize=32)
def build(code: str, arch: str, options: tuple[str, ...], names: tuple[str, ...]) -> Program:
    """Machine code for an architecture such as "90", with `malloc` and `free` replaced."""
    if any("\0" in text for text in (code, *options, *names)):
        raise ValueError("the source, an option or a name holds a NUL character")
    flags = split_options(options, arch)
    ptx, symbols = _compile(code, flags.compiler, names)
    try:
        cubin = _link(ptx, arch, flags.linker + flags.tuning)
    except CompileError as error:
        # As with a limit on registers that is below the allocator's needs.
        if not flags.tuning:
            raise
        cubin = _link(ptx, arch, flags.linker)
        reason = "\n".join(str(error).splitlines()[:2])
        warn_ignored(" ".join(flags.tuning), f"the link failed with {reason}")
    return Program(cubin, symbols)


def _include_folders() -> list[Path]:
    """Ours, and those that CuPy gives its own kernels."""
    folders = [include_dir()]
    if (cupy := find_spec("cupy")) and cupy.origin:
        bundled = Path(cupy.origin).parent / "_core/include"
        folders += [bundled, *sorted(bundled.glob("cupy/_cccl/*/"))]
    if toolkit := pathfinder.find_nvidia_header_directory("cudart"):
        folders.append(Path(toolkit))
    return folders


def _nvrtc(function: Any, *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


def _nvrtc_output(program: Any, get_size: Any, get: Any) -> bytes:
    output = bytearray(_nvrtc(get_size, program))
    _nvrtc(get, program, output)
    return bytes(output).rstrip(b"\0")


def _compile(code: str, options: list[str], names: tuple[str, ...]) -> tuple[bytes, dict[str, str]]:
    flags = [*options, *(f"-I{folder}" for folder in _include_folders())]
    program = _nvrtc(nvrtc.nvrtcCreateProgram, code.encode(), b"kernel.cu", 0, [], [])
    try:
        for name in names:
            _nvrtc(nvrtc.nvrtcAddNameExpression, program, name.encode())
        try:
            _nvrtc(nvrtc.nvrtcCompileProgram, program, len(flags), [f.encode() for f in flags])
        except CompileError as error:
            log = _nvrtc_output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError(f"{error}\n{log.decode(errors='replace')}") from None
        symbols = {
            name: _nvrtc(nvrtc.nvrtcGetLoweredName, program, name.encode()).decode()
            for name in names
        }
        return _nvrtc_output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), symbols
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _link(ptx: bytes, arch: str, options: list[str]) -> bytes:
    if (version := tuple(nvjitlink.version())) < _LEAST_LINKER:
        raise CompileError(f"nvJitLink {version} is too old: warpslab needs {_LEAST_LINKER}")
    inputs = {"kernel": ("ptx", calling_allocator(ptx)), "warpslab": device_code(arch)}
    linker = nvjitlink.create(len(options), options)
    try:
        for name, (kind, data) in inputs.items():
            input_type = getattr(nvjitlink.InputType, kind.upper())
            nvjitlink.add_data(linker, input_type, data, len(data), f"{name}.{kind}")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        return bytes(cubin)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise CompileError(f"{error}\n" + log.rstrip(b"\0").decode(errors="replace")) from None
    finally:
        nvjitlink.destroy(linker)
