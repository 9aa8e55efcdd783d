"""The host's side, on heaps in host memory."""

import copy
import dataclasses
import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warpslab
from warpslab import Heap
from warpslab._library import Report

MIB = 1 << 20


@pytest.fixture
def heap():
    with Heap(MIB, device="cpu") as heap:
        yield heap


def test_without_a_gpu_it_imports_and_says_so_at_first_use():
    program = "import warpslab; print('imported'); warpslab.Heap()"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert run.stdout == "imported\n"
    assert "NoGpuError: no GPU is available" in run.stderr


def test_statistics_count_chunks(heap):
    chunks = [heap.cpu_malloc(100) for _ in range(3)]
    heap.cpu_free(chunks[0])
    statistics = heap.statistics()
    assert (statistics.allocations, statistics.frees, statistics.live_bytes) == (3, 1, 224)
    assert [(row.chunk_bytes, row.live_chunks) for row in statistics.classes] == [(112, 2)]
    assert str(statistics) == heap._handle.report(Report.SUMMARY)
    fields = set(dataclasses.asdict(statistics)) - {"_text"}
    assert fields == set(json.loads(heap._handle.report(Report.JSON)))
    assert "<svg" in heap.map_svg()


def test_exhaustion_is_raised_once_with_the_report(heap):
    assert heap.exhaustion() is None
    while heap.cpu_malloc(1000):
        pass
    with pytest.raises(warpslab.ExhaustedError, match="1000 bytes") as caught:
        heap.synchronize()
    report = caught.value.report
    assert (report.failures, report.first_size, report.cause) == (1, 1000, "full")
    assert report.suggested_bytes > MIB
    assert caught.value.cuda_code is None
    heap.synchronize()

    assert heap.cpu_malloc(1000) == 0
    heap.synchronize(allow_failures=True)
    heap.synchronize()
    assert heap.exhaustion().failures == 2


def test_reset_frees_everything_and_trim_gives_it_back():
    with Heap(256 * MIB, device="cpu", cache_cap=1) as heap:
        assert heap.cpu_malloc(100 * MIB)
        heap.reset_async()
        before = heap.statistics()
        assert before.live_chunks == 0
        released = heap.trim()
        assert released == before.committed_bytes - heap.statistics().committed_bytes > 90 * MIB


def test_a_checked_heap_catches_a_double_free():
    with Heap(16 * MIB, device="cpu", checked=True) as heap:
        kept, chunk = heap.cpu_malloc(32), heap.cpu_malloc(32)
        heap.cpu_free(chunk)
        heap.cpu_free(chunk)
        with pytest.raises(warpslab.MisuseError):
            heap.synchronize()
        assert f"{kept:#x}" in heap.check()


def test_threads_get_chunks_of_their_own(heap):
    with ThreadPoolExecutor(4) as threads:
        chunks = set(threads.map(heap.cpu_malloc, [64] * 2000))
    assert len(chunks - {0}) == 2000


def test_a_view_shares_the_buffer_and_keeps_it_past_close():
    buffer = np.zeros(MIB + 3, np.uint8)
    heap = Heap.over(buffer)
    chunk = heap.cpu_malloc(24)
    array = np.asarray(heap.view(chunk, (2, 3), np.int32))
    array[1, 2] = 77
    assert buffer[chunk - buffer.ctypes.data + 20] == 77

    alive = weakref.ref(buffer)
    del buffer
    heap.close()
    with pytest.raises(ValueError, match="closed"):
        heap.statistics()
    assert alive() is not None
    del array
    assert alive() is None


def test_bad_views_are_refused(heap):
    chunk = heap.cpu_malloc(64)
    for arguments, cause in [
        ((0, 1), "not in the heap"),
        ((chunk, MIB), "not in the heap"),
        ((chunk, (2**32, 2**32)), "not in the heap"),
        ((chunk, -1), "a length"),
        ((chunk + 1, 1, np.int32), "not aligned"),
        ((chunk, 1, object), "cannot be viewed"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            heap.view(*arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"limit": 0}, ValueError, "limit must be"),
        ({"limit": 2**64 + MIB}, ValueError, "limit must be"),
        ({"limit": 1e9}, TypeError, "limit must be an integer"),
        ({"limit": 100}, ValueError, "too small"),
        ({"limit": 2**60}, warpslab.OutOfMemoryError, "needs"),
        ({"fixed": True}, ValueError, "needs a limit"),
        ({"cache_cap": -1}, ValueError, "cache_cap must be"),
        ({"device": -1}, ValueError, "device must be"),
        ({"device": 2**32}, ValueError, "device must be"),
    ],
)
def test_bad_settings_name_the_cause(arguments, error, cause):
    with pytest.raises(error, match=cause):
        Heap(**{"device": "cpu"} | arguments)


@pytest.mark.parametrize(
    ("buffer", "cause"),
    [
        (np.zeros(MIB)[::2], "not C-contiguous"),
        (np.zeros(MIB)[::-1], "not C-contiguous"),
        (np.frombuffer(bytes(MIB)), "read-only"),
        (np.empty(MIB, object), "Python objects"),
        (np.zeros(0), "empty"),
        (np.zeros(10), "too small"),
        ([1, 2], "not list"),
    ],
)
def test_bad_buffers_name_the_cause(buffer, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        Heap.over(buffer)


def test_a_heap_has_one_owner(heap):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(heap)


def test_a_reserve_is_committed_at_once_and_must_fit_the_limit():
    heap = warpslab.Heap(2**28, device="cpu", reserve=2**26, growth_timeout_ms=500)
    assert heap.statistics().committed_bytes == 2**26
    with pytest.raises(ValueError, match="cannot reserve"):
        warpslab.Heap(2**20, device="cpu", reserve=2**21)
