#include "fs/history/id_set.h"

enum {
    WORD_BITS = 64,
    PAGE_WORDS = 512,
    PAGE_BITS = PAGE_WORDS * WORD_BITS,
};

int id_set_add(struct id_set *set, uint64_t id, vv_error *err) {
    while (set->pages.len <= id / PAGE_BITS)
        if (!VEC_PUSH(&set->pages, NULL)) return vv_fail_memory(err);
    uint64_t **const page = &set->pages.at[id / PAGE_BITS];
    if (!*page) *page = calloc(PAGE_WORDS, sizeof **page);
    if (!*page) return vv_fail_memory(err);
    uint64_t *const word = &(*page)[id % PAGE_BITS / WORD_BITS];
    const uint64_t bit = UINT64_C(1) << id % WORD_BITS;
    const bool is_new = !(*word & bit);
    *word |= bit;
    return is_new;
}

bool id_set_has(const struct id_set *set, uint64_t id) {
    const uint64_t *const page =
        id / PAGE_BITS < set->pages.len ? set->pages.at[id / PAGE_BITS] : NULL;
    return page && page[id % PAGE_BITS / WORD_BITS] >> id % WORD_BITS & 1;
}

uint64_t id_set_next(const struct id_set *set, uint64_t id) {
    for (id++; id / PAGE_BITS < set->pages.len;) {
        const uint64_t *const page = set->pages.at[id / PAGE_BITS];
        const uint64_t rest = page ? page[id % PAGE_BITS / WORD_BITS] >> id % WORD_BITS : 0;
        if (rest) return id + (uint64_t)__builtin_ctzll(rest);
        const uint64_t stride = page ? WORD_BITS : PAGE_BITS;
        id += stride - id % stride;
    }
    return 0;
}

void id_set_free(struct id_set *set) {
    for (size_t i = 0; i < set->pages.len; i++) free(set->pages.at[i]);
    VEC_FREE(&set->pages);
}
