"""Kernels compile and link with the allocator. None of this needs a GPU."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numba.cuda import dispatcher, types
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.np.numpy_support import carray

import warpslab.numba as device
from warpslab._compile import CompileError, build
from warpslab.numba import view

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def elf_sections(cubin: bytes) -> list[tuple[int, ...]]:
    start, count = int.from_bytes(cubin[40:48], "little"), int.from_bytes(cubin[60:62], "little")
    return np.frombuffer(cubin, "u4,u4,u8,u8,u8,u8,u4,u4,u8,u8", count, start).tolist()


def virtual_architecture(cubin: bytes) -> int:
    """From the note that cuobjdump prints as "Virtual SM"."""
    sections = elf_sections(cubin)
    names = sections[int.from_bytes(cubin[62:64], "little")][4]
    note = next(s[4] for s in sections if cubin.startswith(b".note.nv.cuinfo", names + s[0]))
    return int.from_bytes(cubin[note + 26 : note + 28], "little")


def undefined_symbols(cubin: bytes) -> set[str]:
    """From the ELF symbol table."""
    sections = elf_sections(cubin)
    offset, size, link = next(section[4:7] for section in sections if section[1] == 2)
    symbols = np.frombuffer(cubin, "u4,u1,u1,u2,u8,u8", size // 24, offset).tolist()
    names = cubin[sections[link][4] :]
    return {names[s[0] : names.index(0, s[0])].decode() for s in symbols if s[3] == 0}


def test_every_form_of_allocation_is_replaced():
    source = """
    #include <warpslab.h>
    struct alignas(256) Wide { char bytes[256]; };
    template <class T> __global__ __launch_bounds__(1024) void make(void** out) {
        free(out[0]); delete static_cast<T*>(out[1]);
        out[0] = malloc(8); out[1] = new T; out[2] = warpslab_calloc(2, 8);
        printf("%p", out[0]);
    }"""
    cubin, symbols = build(source, "90", ("-std=c++17",), ("make<Wide>",))
    undefined = undefined_symbols(cubin)
    assert "vprintf" in undefined
    assert not [name for name in undefined if "malloc" in name or "free" in name]
    assert symbols["make<Wide>"].encode() in cubin
    assert b"warpslab_default_heap" in cubin
    assert virtual_architecture(cubin) == 90
    # Under CUDA's own names, the allocator would overwrite its callers' registers.
    assert b"\0warpslab_internal_free\0" in cubin
    assert not re.search(rb"\0(malloc|free|__cuda_syscall_aligned_malloc)\0", cubin)


def test_the_cupy_example_links():
    source = (EXAMPLES / "cupy_strings.py").read_text().split('"""')[3]
    assert not {"malloc", "free"} & undefined_symbols(build(source, "75", (), ()).cubin)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("__global__ void f() { nonsense; }", '"nonsense" is undefined'),
        ('extern "C" __device__ void absent(); __global__ void f() { absent(); }', "absent"),
    ],
)
def test_a_bad_source_gives_the_log(source, cause):
    with pytest.raises(CompileError, match=cause):
        build(source, "90", (), ())


@pytest.fixture
def h100(monkeypatch):
    card = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: card)
    monkeypatch.setattr(CUDACodeLibrary, "_ensure_cc", lambda _library, _cc: (9, 0, "a"))


def test_numba_keeps_writes_to_a_view_that_the_kernel_never_reads(h100):
    def kernel(chunks, index, pointer):
        # An inlined overload, which makes Numba look for dead code.
        chunks[0] = carray(pointer, 1)[0]
        device.view(chunks[1], 8, np.int32)[index] = 11111
        named = view(chunks[2], (2, 4), np.int32)
        named[0, index] = 22222
        named[1][index] = 33333
        for row in view(chunks[3], (2, 4), np.int32):
            row[index] = 44444
        view(chunks[4], 8, np.uint32).view(np.int32)[index] = 55555

    parameters = (types.uint64[::1], types.int64, types.CPointer(types.uint64))
    ptx = dispatcher._Kernel(kernel, parameters).library.get_asm_str()
    assert [digit for digit in "12345" if f", {digit * 5};" not in ptx] == []


def test_a_view_names_a_bad_shape(h100):
    with pytest.raises(Exception, match="a shape and a dtype, not float64"):
        dispatcher._Kernel(lambda chunk: view(chunk, 1.5, np.int32).size, (types.uint64,))


@pytest.mark.parametrize("lto", [False, True])
def test_a_numba_kernel_links_the_allocator_once(lto, h100, capfd):
    example = runpy.run_path(str(EXAMPLES / "numba_paths.py"))
    record, sum_and_free = example["record"], example["sum_and_free"]

    def kernel(heap, chunks, numbers):
        record(heap, chunks, numbers)
        sum_and_free(heap, chunks, numbers, numbers)
        chunks[0] = device.usable_size(heap, device.malloc(heap, 24))
        chunks[1] = device.aligned_alloc(heap, 256, 8)
        chunks[2] = device.view(device.calloc(heap, 6, 4), (2, 3), np.uint32)[1, 2]

    parameters = (types.uint64, types.uint64[::1], types.int64[::1])
    cubin = bytes(dispatcher._Kernel(kernel, parameters, lto=lto).library.get_cubin().code)
    # The linker prints a mismatched prototype, and goes on.
    assert "error" not in "".join(capfd.readouterr())
    assert b"warpslab_heap_realloc" in cubin
    assert virtual_architecture(cubin) == 90
    assert not [name for name in undefined_symbols(cubin) if "warpslab" in name]
