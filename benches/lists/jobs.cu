// Two jobs with ragged results. JOB names one and ELEMENT its element. With ONE_PASS each thread builds a
// list, and without it the job runs twice: to count, and then to fill.
#ifdef ONE_PASS
#include <warpslab_vector.hpp>
#endif

// Percent-encodes a row of text.
template <class Emit>
__device__ void encode(int row, const void* text, const void* starts, int, Emit emit) {
  const long long* start = static_cast<const long long*>(starts) + row;
  for (long long at = start[0]; at < start[1]; ++at) {
    unsigned char byte = static_cast<const unsigned char*>(text)[at];
    if ((byte | 32) - 'a' < 26u || byte - '0' < 10u) {
      emit(byte);
    } else {
      emit('%');
      emit("0123456789ABCDEF"[byte >> 4]);
      emit("0123456789ABCDEF"[byte & 15]);
    }
  }
}

// Finds the targets near a query point, about 20 on average.
template <class Emit>
__device__ void search(int row, const void* queries, const void* targets, int count, Emit emit) {
  float2 query = static_cast<const float2*>(queries)[row];
  for (int index = 0; index < count; ++index) {
    float2 target = static_cast<const float2*>(targets)[index];
    float dx = target.x - query.x, dy = target.y - query.y;
    if (dx * dx + dy * dy < 20.f / 3.14159f / count) emit(index);
  }
}

__device__ int own_row() { return blockIdx.x * blockDim.x + threadIdx.x; }

#ifdef ONE_PASS

extern "C" __global__ void build(void* first, void* second, int size, warpslab_list* rows) {
  warpslab::vector<ELEMENT> found;
  JOB(own_row(), first, second, size, [&](ELEMENT value) { found.push_back(value); });
  rows[own_row()] = found.release();
}

// Rows of bytes whose lengths are given, for timing gather alone.
extern "C" __global__ void make_rows(const long long* lengths, warpslab_list* rows) {
  warpslab::vector<ELEMENT> row(warpslab_default_heap, lengths[own_row()]);
  row.resize_for_overwrite(lengths[own_row()]);
  rows[own_row()] = row.release();
}

#else

extern "C" __global__ void count(void* first, void* second, int size, long long* lengths) {
  int length = 0;
  JOB(own_row(), first, second, size, [&](ELEMENT) { ++length; });
  lengths[own_row() + 1] = length;
}

extern "C" __global__ void fill(void* first, void* second, int size, long long* offsets, ELEMENT* values) {
  ELEMENT* next = values + offsets[own_row()];
  JOB(own_row(), first, second, size, [&](ELEMENT value) { *next++ = value; });
}

#endif
