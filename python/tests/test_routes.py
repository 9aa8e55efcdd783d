"""What each way of compiling a kernel gets from the package. None of this needs a GPU."""

import ctypes
import runpy
import shutil
import subprocess
import sys
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
from numba.cuda import config, dispatcher, types
from numba.cuda.cudadrv import driver
from numba.cuda.memory_management import nrt
from test_device_code import EXAMPLES, h100, undefined_symbols  # noqa: F401

import warpslab
from warpslab._compile import CompileError, build
from warpslab._numba_runtime import _heap_on
from warpslab._options import split_options
from warpslab.numba import List
from warpslab.torch import extension_arguments

pytestmark = pytest.mark.usefixtures("h100")
ROWS = types.int64[:, ::1]
MALLOC = "__global__ void f(void** out) { *out = malloc(8); }"


def test_machine_code_is_given_only_to_a_linker_that_reads_it():
    assert warpslab.device_code("sm_90a").kind == "cubin"
    kind, data = warpslab.device_code(90, linker=(12, 9))
    assert kind == "ptx" and b"\n.target sm_90\n" in data
    with pytest.raises(ValueError, match="sm_75 or later"):
        warpslab.device_code(70)


def test_options_reach_the_tool_that_reads_them():
    flags = split_options(["-DA=1", "--maxrregcount", "64", "-Xptxas=-O2,-v", "-lineinfo"], "90")
    assert flags.tuning == ["-maxrregcount=64", "-Xptxas=-O2", "-Xptxas=-v"]
    assert flags.linker == ["-lineinfo", "-arch=sm_90"]
    assert {"-I", "arch"} < set(split_options(["-I", "arch"], "90").compiler)
    assert {"-DA=1", "-ftz=true"} < set(flags.compiler)
    assert "-ftz=true" not in split_options(["--ftz=false"], "90").compiler
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert build(MALLOC, "90", ("-arch=sm_90a", "--maxrregcount=64", "-lineinfo"), ()).cubin
    with pytest.raises(ValueError, match="cannot be linked"):
        build(MALLOC, "90", ("-dlto",), ())


@pytest.mark.parametrize("option", ["-arch=sm_80", "-rdc=false", "-maxrregcount=24"])
def test_an_option_that_cannot_be_met_is_dropped_with_a_warning(option):
    with pytest.warns(RuntimeWarning, match=f"ignores {option}"):
        assert b"warpslab_default_heap" in build(MALLOC, "90", (option,), ()).cubin


def test_an_untested_numba_keeps_the_plain_calls_and_is_not_patched():
    program = """if True:
        from importlib import metadata
        real = metadata.version
        metadata.version = lambda name: "0.31.0" if name == "numba-cuda" else real(name)
        from warpslab.numba import *
        from numba.cuda.dispatcher import _Kernel
        print(bool(malloc), "warpslab" in _Kernel.launch.__module__)
        from warpslab.numba import List"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "True False\n"
    assert "List needs numba-cuda 0.30.*, not 0.31.0" in result.stderr


def test_numbas_arrays_stay_out_of_a_heap_with_a_set_size_or_a_reset(monkeypatch):
    # Without the heaps that other tests have left open.
    monkeypatch.setattr(warpslab._heap, "_heaps", weakref.WeakValueDictionary())
    sized = [warpslab.Heap(8 << 20, device="cpu"), warpslab.Heap.over(np.empty(8 << 20, np.uint8))]
    with monkeypatch.context() as patch:
        patch.setenv("WARPSLAB_HEAP_BYTES", str(8 << 20))
        sized.append(warpslab.Heap(device="cpu"))
    older, newer = warpslab.Heap(device="cpu"), warpslab.Heap(device="cpu")
    assert _heap_on("cpu") == (older, False)
    older.reset_async()
    assert _heap_on("cpu") == (newer, False)
    newer.close()
    assert _heap_on("cpu") == (None, False)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("warpslab::vector<int> sized(8);", "deleted"),
        ("warpslab::vector<int> first; auto copy = first;", "deleted"),
        ("*rows = warpslab::vector<warpslab::string>().release();", "trivially copyable"),
    ],
)
def test_a_misused_vector_does_not_compile(statement, cause):
    source = (
        f"#include <warpslab_vector.hpp>\n__global__ void f(warpslab_list* rows) {{{statement}}}"
    )
    with pytest.raises(CompileError, match=cause):
        build(source, "90", (), ())


def test_a_numba_list_stays_in_registers():
    kernel = runpy.run_path(str(EXAMPLES / "numba_neighbours.py"))["find_neighbours"].py_func
    library = dispatcher._Kernel(kernel, (types.uint64, ROWS, ROWS)).library
    assert ".local" not in library.get_asm_str()
    assert not [name for name in undefined_symbols(library.get_cubin().code) if "warpslab" in name]


def test_every_call_of_a_numba_list_links():
    kernel = runpy.run_path(str(Path(__file__).parent / "gpu/test_numba_lists.py"))[
        "halves"
    ].py_func
    library = dispatcher._Kernel(kernel, (types.uint64, types.int64[::1], ROWS)).library
    assert b"warpslab_heap_realloc" in bytes(library.get_cubin().code)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda heap, rows: List(heap, np.int32).append(0.5), "cannot take float64"),
        (lambda heap, rows: List(np.int32, heap).free(), "takes heap.ref and a numeric dtype"),
        (lambda heap, rows: List(heap, np.int32).release(rows), "takes a row"),
    ],
)
def test_a_misused_numba_list_does_not_compile(kernel, cause):
    with pytest.raises(Exception, match=cause):
        dispatcher._Kernel(kernel, (types.uint64, ROWS))


def test_numbas_own_arrays_link_the_allocator(monkeypatch, tmp_path):
    def kernel(rows):
        rows[0, 0] = np.zeros(rows[0, 1], np.int64)[rows[1, 0]]

    def add_cu(linker, source, name):
        """Numba's own would ask the driver for its version."""
        command = ["nvcc", "-ptx", "-rdc=true", "-arch=sm_90", f"-I{nrt.get_include()}", "-x", "cu"]
        (tmp_path / name).write_text(source)
        subprocess.run([*command, name, "-o", "nrt.ptx"], cwd=tmp_path, check=True)
        linker.add_ptx((tmp_path / "nrt.ptx").read_bytes())

    monkeypatch.setattr(driver._Linker, "add_cu", add_cu)
    monkeypatch.setattr(config, "CUDA_ENABLE_NRT", True, raising=False)
    library = dispatcher._Kernel(kernel, (ROWS,)).library
    assert b"\0warpslab_malloc\0" in bytes(library.get_cubin().code)
    # Numba refuses to cache a kernel that names a file of ours.
    assert library._reduce_states()["nrt"]


def test_an_extension_gets_its_device_link_from_the_host_linkers_flags(tmp_path):
    """The two commands are those of PyTorch's build file."""
    toolkit = Path(shutil.which("nvcc")).parents[1]
    arguments = extension_arguments(cuda_home=toolkit)
    (tmp_path / "kernel.cu").write_text("""#include <warpslab_vector.hpp>
        __global__ void f(warpslab_list* rows) { *rows = warpslab::string().release(); }""")
    flags = " ".join([*arguments["extra_cuda_cflags"], f"-I{arguments['extra_include_paths'][0]}"])
    commands = f"""nvcc {flags} -gencode=arch=compute_90,code=sm_90 -Xcompiler -fPIC -c kernel.cu
        c++ kernel.o -shared {" ".join(arguments["extra_ldflags"])} -o kernel.so \\
            -L{toolkit}/lib -L{toolkit}/lib64 -lcudart_static"""
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    assert ctypes.CDLL(str(tmp_path / "kernel.so")).warpslab_internal_extension_function
