"""Kernels that the user links with cuda.core, from the public functions alone."""

import cupy
import pytest
from cuda import core

import warpslab

SOURCE = """#include <warpslab_vector.hpp>
extern "C" __global__ void greet(warpslab_list* rows) {
    warpslab::string text;
    text += "lane ";
    text += char('0' + threadIdx.x);
    rows[threadIdx.x] = text.release();
}"""


def link(device, **linker):
    arch, folder = f"sm_{device.arch}", str(warpslab.include_dir())
    options = core.ProgramOptions(arch=arch, relocatable_device_code=True, include_path=folder)
    own = core.Program(SOURCE, "c++", options).compile("ptx")
    kind, data = warpslab.device_code(arch, **linker)
    allocator = getattr(core.ObjectCode, f"from_{kind}")(data)
    return core.Linker(own, allocator, options=core.LinkerOptions(arch=arch)).link("cubin")


@pytest.fixture
def device():
    made = core.Device(0)
    made.set_current()
    return made


@pytest.mark.parametrize("target", ["code", "kernel"])
def test_cuda_core_links_binds_and_launches(device, target):
    code = link(device, **({"linker": (12, 9)} if target == "code" else {}))
    kernel, stream = code.get_kernel("greet"), device.create_stream()
    rows = cupy.empty((2, 2), "int64")

    def greet(heap):
        core.launch(stream, core.LaunchConfig(grid=1, block=2), kernel, rows.data.ptr)
        return heap.gather(rows, str, stream).to_arrow().to_pylist()

    with warpslab.Heap() as heap:
        with pytest.raises(warpslab.ExhaustedError, match="the kernel had none"):
            greet(heap)
        heap.bind(code if target == "code" else kernel)
        assert greet(heap) == ["lane 0", "lane 1"]


@pytest.mark.parametrize("target", ["module", "kernel"])
def test_a_raw_module_of_the_linked_code_can_be_bound(device, target, tmp_path):
    (tmp_path / "greet.cubin").write_bytes(link(device).code)
    module = cupy.RawModule(path=str(tmp_path / "greet.cubin"))
    kernel, rows = module.get_function("greet"), cupy.empty((1, 2), "int64")
    with warpslab.Heap() as heap:
        heap.bind(module if target == "module" else kernel)
        kernel((1,), (1,), (rows,))
        assert heap.gather(rows, str).to_arrow().to_pylist() == ["lane 0"]
        with pytest.raises(warpslab.Error, match="warpslab_"):
            heap.bind(cupy.RawKernel('extern "C" __global__ void f() {}', "f"))
