"""A PyTorch extension from `load_inline`."""

import torch
from torch.utils.cpp_extension import load_inline

import warpslab
import warpslab.torch

# With Python's own header, since PyTorch's take most of a minute to compile.
HOST = """#include <Python.h>
void count_up(void* rows, int count);
static PyObject* call(PyObject*, PyObject* arguments) {
    unsigned long long rows;
    int count;
    if (!PyArg_ParseTuple(arguments, "Ki", &rows, &count)) return nullptr;
    count_up((void*)rows, count);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"count_up", call, METH_VARARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "lists", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_lists() { return PyModule_Create(&module); }
"""
DEVICE = """#include <warpslab_vector.hpp>
__global__ void kernel(warpslab_list* rows) {
    warpslab::vector<float> row;
    for (int value = 0; value < threadIdx.x; ++value) row.push_back(value);
    rows[threadIdx.x] = row.release();
}
void count_up(void* rows, int count) { kernel<<<1, count>>>((warpslab_list*)rows); }
"""


def test_an_extension_is_bound_and_its_lists_become_a_jagged_tensor(tmp_path):
    arguments = warpslab.torch.extension_arguments()
    extension = load_inline(
        "lists", HOST, DEVICE, build_directory=str(tmp_path), no_implicit_headers=True, **arguments
    )
    rows = torch.empty((200, 2), dtype=torch.int64, device="cuda")
    with warpslab.Heap(device=rows.device) as heap:
        heap.bind(extension)
        extension.count_up(rows.data_ptr(), len(rows))
        jagged = heap.gather(rows, torch.float32, torch.cuda.current_stream()).to_torch()
        assert heap.statistics().live_chunks == 0
    assert jagged.layout == torch.jagged and jagged.is_cuda
    assert [row.tolist() for row in jagged.unbind()] == [list(range(n)) for n in range(200)]
