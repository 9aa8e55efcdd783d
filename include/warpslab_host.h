/* warpslab: making and inspecting heaps from the host, in C.
 *
 * Link libwarpslab.so. It loads the NVIDIA driver at first use, works in each GPU's primary
 * context (the CUDA runtime's), and leaves the thread's current context as it found it.
 *
 * Any thread may call any function. A null heap or result pointer is WARPSLAB_INVALID_ARGUMENT.
 * No Rust panic crosses a call. Once loaded, the library stays loaded.
 */
#ifndef WARPSLAB_HOST_H
#define WARPSLAB_HOST_H

#include "warpslab.h"
#include "warpslab_list.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add statuses. */
typedef int32_t warpslab_status;
enum {
  WARPSLAB_OK = 0,
  WARPSLAB_INVALID_ARGUMENT = 1,
  WARPSLAB_NO_GPU = 2,        /* no driver, no such card, or a card that is not supported */
  WARPSLAB_OUT_OF_MEMORY = 3, /* the device cannot hold the heap */
  WARPSLAB_CUDA_ERROR = 4,    /* a driver call failed, or a kernel faulted */
  WARPSLAB_OTHER_ERROR = 5,
  WARPSLAB_EXHAUSTED = 6, /* the heap refused requests, and then a kernel faulted or a list fell short */
  WARPSLAB_MISUSE = 7     /* a checked heap caught a wrong free or write, and stays valid */
};

/* The message of this thread's latest failed call, valid until its next. Never null. */
const char* warpslab_last_error(void);

/* The CUresult behind that failure, or 0 if there is none. */
int32_t warpslab_last_cuda_code(void);

/* ---- Making a heap ---- */

typedef struct warpslab_heap warpslab_heap;

/* A device on which host threads allocate, with warpslab_cpu_malloc. For tests. */
enum { WARPSLAB_DEVICE_CPU = -1 };

enum {
  WARPSLAB_FIXED = 1 << 0,           /* commit the whole limit at once, and need no host thread */
  WARPSLAB_TRAP_ON_FAILURE = 1 << 1, /* a request that fails ends its kernel instead of giving null */
  WARPSLAB_CHECKED = 1 << 2          /* catch wrong frees and writes, and poison new chunks */
};

/* Zero means the default in every field but the first. */
typedef struct warpslab_options {
  uint64_t struct_bytes; /* sizeof(warpslab_options) */
  int32_t device;        /* a CUDA ordinal */
  uint32_t flags;
  /* The most memory to use, metadata included. Default: WARPSLAB_HEAP_BYTES, or the whole card. */
  uint64_t limit_bytes;
  /* The cap of the slab cache; UINT64_MAX has room for every slab. Default:
   * WARPSLAB_CACHE_CAP_BYTES, or the lesser of 64 MiB and an eighth of the heap. */
  uint64_t cache_cap_bytes;
  /* Your own device memory, of limit_bytes, in which to make a fixed heap. It must outlive it. */
  void* buffer;
  /* What a growing heap commits at once, and keeps until a trim. Default: WARPSLAB_RESERVE_BYTES. */
  uint64_t reserve_bytes;
  /* How long a kernel waits for growth. Default: WARPSLAB_GROWTH_TIMEOUT_MS, or ten seconds. */
  uint64_t growth_timeout_ms;
} warpslab_options;

/* Null options give a heap on GPU 0 that grows as needed. On failure *heap is null. */
warpslab_status warpslab_create(const warpslab_options* options, warpslab_heap** heap);

/* Waits for the GPU and frees the heap with all its chunks. Does nothing for null, or for the
 * drop-in's heap. Call it before cudaDeviceReset, and after every other call on the heap. */
void warpslab_destroy(warpslab_heap* heap);

/* The heap that the drop-in made at its first launch on a GPU: the current context's if it has one
 * there, and otherwise the primary context's or any other. It is valid until its context ends. */
warpslab_status warpslab_dropin_heap(int32_t device, warpslab_heap** heap);

/* ---- Giving it to kernels ---- */

/* The kernel argument for warpslab_heap_malloc and its kin; 0 for null. With the CUDA runtime,
 * cudaMemcpyToSymbol of this value to warpslab_default_heap makes the heap the default. */
warpslab_heap_ref warpslab_ref(const warpslab_heap* heap);

/* Makes the heap the default of a CUmodule, none of whose kernels may be running. It fails if the
 * module's allocator is from a release that lays heaps out differently. */
warpslab_status warpslab_bind_module(warpslab_heap* heap, void* module);

/* The allocator as PTX, for your own linker. It needs CUDA 12.9 or later. */
const char* warpslab_ptx(void);

/* As warpslab_heap_malloc and warpslab_heap_free, for a heap on WARPSLAB_DEVICE_CPU. A request that
 * the heap refuses gives WARPSLAB_OK and a null chunk. */
warpslab_status warpslab_cpu_malloc(warpslab_heap* heap, size_t size, void** chunk);
warpslab_status warpslab_cpu_free(warpslab_heap* heap, void* chunk);

/* ---- Gathering lists ---- */

/* Rows in Arrow's layout for large lists: row i is the values from offsets[i] up to offsets[i + 1].
 * Its memory is on the heap's device, outside the heap, which it may outlive. */
typedef struct warpslab_column warpslab_column;

/* Copies an array of lists on the heap's device into one column, frees their chunks, and leaves the
 * lists stale. type is a WARPSLAB_TYPE, and stream as for warpslab_reset_async.
 *
 * It follows the stream's earlier work and waits for it, to learn the column's size. It returns with
 * the copy queued, and until that has run nothing else may use the lists. The heap's first call also
 * loads the kernels, which waits for the whole GPU: gather no rows to have that done earlier.
 *
 * A list that could not grow is WARPSLAB_EXHAUSTED. One that has another type, is stale or is from
 * another heap is WARPSLAB_INVALID_ARGUMENT. On failure *column is null and the lists are unchanged. */
warpslab_status warpslab_gather(warpslab_heap* heap, warpslab_list* lists, uint64_t rows, uint32_t type,
                                void* stream, warpslab_column** column);

/* Queues the freeing of the lists' chunks, as after a failed gather, and leaves the lists stale. It
 * passes over those that are not this heap's. */
warpslab_status warpslab_free_lists(warpslab_heap* heap, warpslab_list* lists, uint64_t rows, void* stream);

/* The device's rows + 1 offsets, its values, and their number; 0 for null. Work on the gather's
 * stream can use them at once. */
int64_t* warpslab_column_offsets(const warpslab_column* column);
void* warpslab_column_values(const warpslab_column* column);
uint64_t warpslab_column_value_count(const warpslab_column* column);

/* Waits for the gather to end, and copies to whichever of the host's arrays are not null. */
warpslab_status warpslab_column_read(const warpslab_column* column, int64_t* offsets, void* values);

/* Waits for the GPU and frees the column. Does nothing for null. Call it before cudaDeviceReset. */
void warpslab_column_destroy(warpslab_column* column);

/* ---- Upkeep ---- */

/* Waits for the GPU. Then a heap that is filling up grows ahead of the next launch. */
warpslab_status warpslab_synchronize(warpslab_heap* heap);

/* Waits for the GPU and gives unused memory back to the driver. No other thread may launch a kernel
 * on the heap meanwhile. released_bytes may be null. */
warpslab_status warpslab_trim(warpslab_heap* heap, uint64_t* released_bytes);

/* Queues the freeing of every chunk on a CUstream or cudaStream_t; null is the default stream. No
 * other stream may be using the heap when it runs. A checked heap first waits for the stream. */
warpslab_status warpslab_reset_async(warpslab_heap* heap, void* stream);

/* ---- Looking inside ---- */

/* 1 if an address lies in one of the heap's slabs, in use or not; otherwise, or for no heap, 0. */
int32_t warpslab_contains(const warpslab_heap* heap, const void* address);

typedef struct warpslab_statistics {
  uint64_t struct_bytes; /* set this to sizeof(warpslab_statistics); it comes back as the bytes filled */
  uint64_t live_chunks;
  uint64_t live_bytes; /* usable bytes, so each request rounded up */
  uint64_t allocations;
  uint64_t frees;
  uint64_t failures;      /* requests that got null */
  uint64_t foreign_frees; /* pointers from outside the heap, which were ignored */
  uint64_t used_slab_bytes;
  uint64_t peak_slab_bytes;
  uint64_t cached_bytes;
  uint64_t committed_bytes;
  uint64_t limit_bytes;
} warpslab_statistics;

/* Waits for the GPU and reads the main counters. WARPSLAB_REPORT_JSON has them all. */
warpslab_status warpslab_get_statistics(warpslab_heap* heap, warpslab_statistics* statistics);

enum {
  WARPSLAB_REPORT_SUMMARY = 0, /* the statistics on one line */
  WARPSLAB_REPORT_JSON = 1,    /* the statistics, with the table of size classes */
  /* The requests that failed, and a size to try. These two work after a kernel has faulted. */
  WARPSLAB_REPORT_EXHAUSTION = 2,      /* empty if none failed */
  WARPSLAB_REPORT_EXHAUSTION_JSON = 3, /* "null" if none failed */
  /* The chunks that are still allocated and, on a checked heap, the misuses. */
  WARPSLAB_REPORT_CHECK = 4, /* empty if there are none */
  WARPSLAB_REPORT_CHECK_JSON = 5,
  WARPSLAB_REPORT_MAP = 6 /* an SVG picture of the slabs */
};

/* Waits for the GPU and gives a report as UTF-8. On failure *text is null. */
warpslab_status warpslab_report(warpslab_heap* heap, int32_t kind, char** text);

/* Frees a report. Does nothing for null. */
void warpslab_free_report(char* text);

#ifdef __cplusplus
}
#endif

#endif
