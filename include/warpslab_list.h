/* warpslab: the layout of a list, the same in every language. Kernels write lists, and
 * warpslab_gather turns an array of them into one column. */
#ifndef WARPSLAB_LIST_H
#define WARPSLAB_LIST_H

#include "warpslab.h"

/* What an element is. An opaque one, such as a struct, matches every kind of its size. Text is
 * unsigned bytes. */
enum { WARPSLAB_OPAQUE = 0, WARPSLAB_UNSIGNED = 1, WARPSLAB_SIGNED = 2, WARPSLAB_FLOAT = 3 };

/* An element type: a kind, and a size from 1 to 65535 bytes. */
#define WARPSLAB_TYPE(kind, bytes) ((unsigned)(kind) << 16 | (unsigned)(bytes))

/* A list owns its chunk, so gather one copy of it at most, and write its elements first. All zeros
 * is an empty list of any type. */
typedef struct warpslab_list {
  void* data; /* the start of a chunk that holds the elements, or null */
  /* Bits 0 to 39: the number of elements. Bits 40 to 57: their type. Then the flags below, then 0. */
  unsigned long long shape;
} warpslab_list;

#define WARPSLAB_LIST_SHAPE(type, count) ((unsigned long long)(type) << 40 | (unsigned long long)(count))
#define WARPSLAB_LIST_FAILED (1ull << 58) /* it could not grow, so elements are missing */
#define WARPSLAB_LIST_STALE (1ull << 59)  /* it has been gathered or freed */

#endif
