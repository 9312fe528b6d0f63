/* A full part is followed by a larger one, so nothing is ever rehashed. A row's bits lie in one
 * word. */
#include "region/memstore/row_filter.h"

#include "base/macros.h"

enum {
    ROWS_PER_WORD = 4,
    PROBES = 5,
    FIRST_WORDS = 64,
    GROWTH = 8,
    MAX_WORDS = 32 << 10,
};

struct row_filter_part {
    const struct row_filter_part *older;
    uint32_t word_count; /* A power of two. */
    _Atomic uint64_t words[];
};

static uint64_t bits_of(uint64_t hash) {
    uint64_t bits = 0;
    for (int i = 0; i < PROBES; i++, hash >>= 6) bits |= UINT64_C(1) << hash % 64;
    return bits;
}

static size_t word_of(const struct row_filter_part *part, uint64_t hash) {
    return (size_t)(hash >> 32) & (part->word_count - 1);
}

static bool grow(struct row_filter *f, struct arena *arena) {
    const struct row_filter_part *const older = f->newest;
    const uint32_t count = older ? VV_MIN(older->word_count * GROWTH, MAX_WORDS) : FIRST_WORDS;
    struct row_filter_part *const part =
        arena_alloc(arena, sizeof *part + count * sizeof(uint64_t));
    if (!part) return false;
    part->older = older;
    part->word_count = count;
    for (uint32_t i = 0; i < count; i++) atomic_init(&part->words[i], 0);
    f->newest = part;
    f->room = count * ROWS_PER_WORD;
    return true;
}

/* Relaxed order will do: a reader keeps to commits that were published after their rows were
 * added. */
bool row_filter_add(struct row_filter *f, struct arena *arena, uint64_t hash) {
    if (f->room == 0 && !grow(f, arena)) return false;
    struct row_filter_part *const part = f->newest;
    _Atomic uint64_t *const word = &part->words[word_of(part, hash)];
    const uint64_t before = atomic_load_explicit(word, memory_order_relaxed);
    const uint64_t after = before | bits_of(hash);
    atomic_store_explicit(word, after, memory_order_relaxed);
    f->room -= after != before;
    return true;
}

bool row_filter_may_have(const struct row_filter *f, uint64_t hash) {
    const uint64_t bits = bits_of(hash);
    for (const struct row_filter_part *part = f->newest; part; part = part->older)
        if ((atomic_load_explicit(&part->words[word_of(part, hash)], memory_order_relaxed) &
             bits) == bits)
            return true;
    return false;
}
