"""Escapes strings for HTML with CuPy, in one pass: no thread knows how long its result will be."""

import html
import random

import cupy
import numpy as np

import warpslab
import warpslab.cupy

SOURCE = r"""
#include <warpslab_vector.hpp>

extern "C" __global__ void escape(int count, const char* text, const long long* starts,
                                  warpslab_list* rows) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    warpslab::string escaped;
    for (long long at = starts[i]; at < starts[i + 1]; ++at) {
        if (text[at] == '<') escaped += "&lt;";
        else if (text[at] == '>') escaped += "&gt;";
        else if (text[at] == '&') escaped += "&amp;";
        else escaped += text[at];
    }
    rows[i] = escaped.release();
}
"""


def main() -> None:
    chance = random.Random(1)
    strings = ["".join(chance.choices("abc <>&", k=chance.randrange(200))) for _ in range(50000)]
    text = cupy.asarray(np.frombuffer("".join(strings).encode(), np.uint8))
    starts = cupy.asarray(np.cumsum([0, *map(len, strings)], dtype=np.int64))
    rows = cupy.empty((len(strings), 2), np.int64)

    with warpslab.Heap() as heap:
        escape = warpslab.cupy.Module(heap, SOURCE).get_function("escape")
        escape((len(rows) // 256 + 1,), (256,), (np.int32(len(rows)), text, starts, rows))
        column = heap.gather(rows, str)  # raises ExhaustedError if a string could not grow
        assert heap.statistics().live_chunks == 0

    assert column.to_arrow().to_pylist() == [html.escape(string) for string in strings]
    print(f"escaped every string correctly: {column}")


if __name__ == "__main__":
    main()
