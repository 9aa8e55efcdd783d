"""PyTorch's tensors and streams."""

import cupy
import pytest
import torch

import warpslab
from warpslab.cupy import Module

SOURCE = """extern "C" __global__ void make(float** out) {
    *out = new float[4]{1, 2, 3, 4};
}"""


def test_a_tensor_holds_a_heap_and_a_chunk_becomes_a_tensor():
    buffer = torch.zeros(1 << 20, device="cuda")
    with warpslab.Heap.over(buffer) as heap:
        out = cupy.empty(1, "uint64")
        Module(heap, SOURCE).get_function("make")((1,), (1,), (out,))
        chunk = int(out[0])
        tensor = torch.as_tensor(heap.view(chunk, (2, 2), "float32"), device="cuda")
        assert tensor.tolist() == [[1, 2], [3, 4]]
        tensor[0, 0] = 9
        assert buffer[(chunk - buffer.data_ptr()) // 4].item() == 9
        heap.reset_async(torch.cuda.Stream())
        assert heap.statistics().live_chunks == 0


def test_a_kernel_takes_tensors_and_a_view_gives_one_by_dlpack():
    out = torch.zeros(4, dtype=torch.int64, device="cuda")
    with warpslab.Heap() as heap:
        make = Module(heap, SOURCE).get_function("make")
        make((1,), (1,), (out,))
        assert torch.from_dlpack(heap.view(out[0], 4, torch.float32)).tolist() == [1, 2, 3, 4]
        for tensor, cause in [(out.cpu(), "is on cpu"), (out[::2], "not contiguous")]:
            with pytest.raises(ValueError, match=cause):
                make((1,), (1,), (tensor,))
        with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(ValueError, match="would race"):
            make((1,), (1,), (out,))
