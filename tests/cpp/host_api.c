/* The host's C interface, from C99, on a CPU heap. It needs no GPU. */
#include <string.h>
#include <warpslab_host.h>

#include "require.h"

#define OK(call) REQUIRE((call) == WARPSLAB_OK || !fprintf(stderr, "%s\n", warpslab_last_error()))
#define REFUSED(call, text) \
  REQUIRE((call) == WARPSLAB_INVALID_ARGUMENT && strstr(warpslab_last_error(), text))

enum { MIB = 1 << 20 };

static warpslab_options cpu_options(uint64_t limit_bytes) {
  warpslab_options options = {.struct_bytes = sizeof options, .device = WARPSLAB_DEVICE_CPU, .limit_bytes = limit_bytes};
  return options;
}

static warpslab_heap* create(warpslab_options options) {
  warpslab_heap* heap;
  OK(warpslab_create(&options, &heap));
  return heap;
}

static warpslab_statistics statistics_of(warpslab_heap* heap) {
  warpslab_statistics statistics = {.struct_bytes = sizeof statistics};
  OK(warpslab_get_statistics(heap, &statistics));
  return statistics;
}

static int report_says(warpslab_heap* heap, int32_t kind, const char* expected) {
  char* text;
  OK(warpslab_report(heap, kind, &text));
  int found = strstr(text, expected) != NULL;
  warpslab_free_report(text);
  return found;
}

static void options_of_the_first_release_end_before_the_reserve(void) {
  warpslab_options options = cpu_options(1024 * MIB);
  options.reserve_bytes = 64 * MIB;
  options.growth_timeout_ms = 500;
  for (int is_old = 0; is_old < 2; ++is_old) {
    if (is_old) options.struct_bytes = offsetof(warpslab_options, reserve_bytes);
    warpslab_heap* heap = create(options);
    REQUIRE(statistics_of(heap).committed_bytes == (is_old ? 16 : 64) * MIB);
    warpslab_destroy(heap);
  }
}

static void a_heap_counts_grows_trims_and_resets(void) {
  warpslab_heap* heap = create(cpu_options(1024 * MIB));
  void *small[3], *large;
  for (int i = 0; i < 3; ++i) OK(warpslab_cpu_malloc(heap, 48, &small[i]));
  OK(warpslab_cpu_malloc(heap, 300 * MIB, &large));
  REQUIRE(large && statistics_of(heap).committed_bytes > 300 * MIB);
  OK(warpslab_cpu_free(heap, large));
  OK(warpslab_synchronize(heap));

  warpslab_statistics seen = statistics_of(heap);
  REQUIRE(seen.live_chunks == 3 && seen.live_bytes == 144 && seen.allocations == 4 && seen.frees == 1);
  REQUIRE(seen.failures == 0 && seen.peak_slab_bytes >= 300 * MIB && seen.limit_bytes == 1024 * MIB);
  REQUIRE(report_says(heap, WARPSLAB_REPORT_SUMMARY, "3 live chunks"));
  REQUIRE(report_says(heap, WARPSLAB_REPORT_JSON, "\"live_bytes\":144"));

  uint64_t released;
  OK(warpslab_trim(heap, &released));
  REQUIRE(released > 100 * MIB && statistics_of(heap).committed_bytes <= seen.committed_bytes - released);
  OK(warpslab_reset_async(heap, NULL));
  REQUIRE(statistics_of(heap).live_chunks == 0);
  warpslab_destroy(heap);
}

static void a_heap_stays_inside_the_callers_buffer(void) {
  static char buffer[MIB + 3];
  warpslab_options options = cpu_options(sizeof buffer);
  options.buffer = buffer;
  warpslab_heap* heap = create(options);
  int count = 0;
  for (void* chunk; OK(warpslab_cpu_malloc(heap, 1024, &chunk)), chunk; ++count) {
    REQUIRE((char*)chunk >= buffer && (char*)chunk + 1024 <= buffer + sizeof buffer);
  }
  REQUIRE(count > 512 && statistics_of(heap).failures == 1);
  warpslab_destroy(heap);
}

static void structs_of_a_later_release_work(void) {
  struct {
    warpslab_options known;
    uint64_t later;
  } options = {cpu_options(MIB), 1};
  options.known.struct_bytes = sizeof options;
  warpslab_heap* heap;
  REFUSED(warpslab_create(&options.known, &heap), "later release");
  options.later = 0;
  OK(warpslab_create(&options.known, &heap));

  struct {
    warpslab_statistics known;
    uint64_t later;
  } statistics = {{.struct_bytes = sizeof statistics}, 7};
  OK(warpslab_get_statistics(heap, &statistics.known));
  REQUIRE(statistics.known.struct_bytes == sizeof statistics.known && statistics.later == 7);
  warpslab_destroy(heap);
}

static void bad_arguments_are_named(void) {
  warpslab_heap *heap = create(cpu_options(MIB)), *refused = heap;
  warpslab_options options = cpu_options(100);
  REFUSED(warpslab_create(&options, &refused), "too small");
  REQUIRE(refused == NULL && warpslab_last_cuda_code() == 0);
  REFUSED(warpslab_create(&options, NULL), "null");
  options.device = -2;
  REFUSED(warpslab_create(&options, &refused), "device -2");
  options.flags = 1u << 31;
  REFUSED(warpslab_create(&options, &refused), "0x80000000");
  options.struct_bytes = 0;
  REFUSED(warpslab_create(&options, &refused), "sizeof(warpslab_options)");

  options = cpu_options(MIB);
  options.device = 1000;
  REQUIRE(warpslab_create(&options, &refused) == WARPSLAB_NO_GPU);
  options = cpu_options((uint64_t)1 << 50);
  options.flags = WARPSLAB_FIXED;
  REQUIRE(warpslab_create(&options, &refused) == WARPSLAB_OUT_OF_MEMORY);

  char* text;
  warpslab_statistics unsized = {0};
  REFUSED(warpslab_report(heap, 99, &text), "99");
  REFUSED(warpslab_get_statistics(heap, &unsized), "sizeof(warpslab_statistics)");
  REFUSED(warpslab_bind_module(heap, NULL), "module is null");
  REFUSED(warpslab_trim(NULL, NULL), "heap is null");
  REFUSED(warpslab_dropin_heap(0, &refused), "no kernel");
  REQUIRE(warpslab_ref(NULL) == 0 && warpslab_ref(heap) != 0);
  warpslab_destroy(NULL);
  warpslab_destroy(heap);
}

static void lists_are_gathered_once(void) {
  enum { TEXT = WARPSLAB_TYPE(WARPSLAB_UNSIGNED, 1) };
  warpslab_heap* heap = create(cpu_options(8 * MIB));
  warpslab_list lists[2] = {{NULL, 0}, {NULL, WARPSLAB_LIST_SHAPE(TEXT, 3) | WARPSLAB_LIST_FAILED}};
  OK(warpslab_cpu_malloc(heap, 3, &lists[1].data));
  memcpy(lists[1].data, "abc", 3);

  warpslab_column* column;
  REQUIRE(warpslab_gather(heap, lists, 2, TEXT, NULL, &column) == WARPSLAB_EXHAUSTED && !column);
  lists[1].shape &= ~WARPSLAB_LIST_FAILED;
  REFUSED(warpslab_gather(heap, lists, 2, WARPSLAB_TYPE(WARPSLAB_SIGNED, 1), NULL, &column), "uint8, not int8");
  REFUSED(warpslab_gather(heap, lists, 2, 0, NULL, &column), "WARPSLAB_TYPE");
  REFUSED(warpslab_gather(heap, NULL, 2, TEXT, NULL, &column), "null");
  OK(warpslab_gather(heap, lists, 2, TEXT, NULL, &column));

  int64_t offsets[3];
  char text[4] = "";
  OK(warpslab_column_read(column, offsets, text));
  REQUIRE(offsets[1] == 0 && offsets[2] == 3 && !strcmp(text, "abc") && warpslab_column_value_count(column) == 3);
  REQUIRE(warpslab_column_offsets(column)[2] == 3 && !memcmp(warpslab_column_values(column), "abc", 3));
  warpslab_column_destroy(column);

  REQUIRE(lists[1].shape == WARPSLAB_LIST_STALE && statistics_of(heap).live_chunks == 0);
  REFUSED(warpslab_gather(heap, lists, 2, TEXT, NULL, &column), "stale");
  OK(warpslab_free_lists(heap, lists, 2, NULL));
  warpslab_destroy(heap);
}

int main(void) {
  lists_are_gathered_once();
  options_of_the_first_release_end_before_the_reserve();
  a_heap_counts_grows_trims_and_resets();
  a_heap_stays_inside_the_callers_buffer();
  structs_of_a_later_release_work();
  bad_arguments_are_named();
  REQUIRE(strstr(warpslab_ptx(), "warpslab_heap_malloc"));
  return 0;
}
