#pragma once

#include <stddef.h>
#include <stdint.h>

#define VV_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define VV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VV_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, as a comparison function returns. */
#define VV_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define VV_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define VV_KIB (UINT64_C(1) << 10)
#define VV_MIB (UINT64_C(1) << 20)
#define VV_NS_PER_US INT64_C(1000)
#define VV_NS_PER_MS INT64_C(1000000)
#define VV_NS_PER_S INT64_C(1000000000)
#define VV_NS_PER_MINUTE (60 * VV_NS_PER_S)
#define VV_NS_PER_HOUR (60 * VV_NS_PER_MINUTE)
#define VV_NS_PER_DAY (24 * VV_NS_PER_HOUR)
