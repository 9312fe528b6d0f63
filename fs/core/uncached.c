#include "fs/core/uncached.h"

bool uncached_reserve(struct uncached *u) {
    return VEC_RESERVE(&u->spans, u->spans.len + 1);
}

static void insert(struct uncached *u, size_t index, struct span span) {
    VV_ASSERT(u->spans.len < u->spans.capacity);
    memmove(u->spans.at + index + 1, u->spans.at + index, (u->spans.len++ - index) * sizeof span);
    u->spans.at[index] = span;
}

static bool touch(struct span a, struct span b) {
    return a.to >= b.from && a.from <= b.to;
}

void uncached_add(struct uncached *u, struct span written) {
    if (touch(u->evicting, written)) u->evicting = (struct span){0, 0};
    size_t kept = 0;
    for (size_t i = 0; i < u->spans.len; i++) {
        const struct span s = u->spans.at[i];
        if (touch(s, written))
            written = (struct span){VV_MIN(s.from, written.from), VV_MAX(s.to, written.to)};
        else
            u->spans.at[kept++] = s;
    }
    u->spans.len = kept;
    insert(u, kept, written);
}

void uncached_remove(struct uncached *u, struct span seen) {
    if (span_len(seen) == 0) return;
    size_t kept = 0;
    for (size_t i = 0; i < u->spans.len; i++) {
        const struct span s = u->spans.at[i];
        const struct span before = span_overlap(s, (struct span){0, seen.from});
        const struct span after = span_overlap(s, (struct span){seen.to, UINT64_MAX});
        if (span_len(before) && span_len(after)) { /* Then it meets no other. */
            u->spans.at[i] = before;
            insert(u, i + 1, after);
            return;
        }
        if (span_len(before)) u->spans.at[kept++] = before;
        if (span_len(after)) u->spans.at[kept++] = after;
    }
    u->spans.len = kept;
}

struct span uncached_begin_eviction(struct uncached *u) {
    u->evicting = uncached_has_too_many(u) ? u->spans.at[0] : (struct span){0, 0};
    return u->evicting;
}

/* Nothing that touches it has been added, so this splits no range and needs no room. */
void uncached_end_eviction(struct uncached *u) {
    uncached_remove(u, u->evicting);
    u->evicting = (struct span){0, 0};
}

void uncached_clear(struct uncached *u) {
    VEC_FREE(&u->spans);
    u->evicting = (struct span){0, 0};
}

struct span uncached_first_outside(const struct uncached *u, struct span whole) {
    struct span first = whole;
    for (size_t i = 0; i < u->spans.len; i++) {
        const struct span s = u->spans.at[i];
        if (s.from > whole.from)
            first.to = VV_MIN(first.to, s.from);
        else
            first.from = VV_MAX(first.from, s.to);
    }
    return span_overlap(first, whole);
}
