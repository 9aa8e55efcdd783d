"""Finds each point's neighbours with Numba, in one pass: no thread knows how many it will find."""

import numpy as np
from numba import cuda

import warpslab
from warpslab.numba import List

RADIUS = 60


@cuda.jit
def find_neighbours(heap, points, rows):
    i = cuda.grid(1)
    if i >= len(points):
        return
    found = List(heap, np.int32)
    for j in range(len(points)):
        dx, dy = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1]
        if j != i and dx * dx + dy * dy < RADIUS * RADIUS:
            found.append(j)
    found.release(rows[i])


def neighbours_on_cpu(points: np.ndarray, i: int) -> np.ndarray:
    near = np.flatnonzero(((points - points[i]) ** 2).sum(axis=1) < RADIUS * RADIUS)
    return near[near != i]


def main() -> None:
    # Crowded in the middle, so that rows range from no neighbours to hundreds.
    points = np.random.default_rng(1).normal(0, 200, (5000, 2)).astype(np.int64)
    rows = cuda.device_array((len(points), 2), np.int64)

    with warpslab.Heap() as heap:
        find_neighbours[len(points) // 32 + 1, 32](heap.ref, cuda.to_device(points), rows)
        column = heap.gather(rows, np.int32)  # raises ExhaustedError if a list could not grow
        assert heap.statistics().live_chunks == 0

    offsets, values = column.to_numpy()
    for i in range(len(points)):
        assert np.array_equal(values[offsets[i] : offsets[i + 1]], neighbours_on_cpu(points, i))
    print(f"found every neighbour correctly: {column}")


if __name__ == "__main__":
    main()
