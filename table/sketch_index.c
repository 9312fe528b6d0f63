#include "table/sketch_index.h"

#include "base/env/object.h"

enum {
    VOTES_PER_ANCHOR = 4, /* A thousand versions may all have it. */
    TOLERANCE_IN = 5, /* Sketches are samples, so a count may be off by one part in this many. */
    MAX_BUCKET_BITS = 22,
};

void sketch_index_free(struct sketch_index *index) {
    VEC_FREE(&index->entries);
    VEC_FREE(&index->votes);
    free(index->buckets);
}

int sketch_index_add(struct sketch_index *index, uint32_t number, const anchor_list *anchors,
                     vv_error *err) {
    uint32_t hashes[SKETCH_HASHES];
    for (size_t i = 0, count = anchors_sketch(anchors, hashes); i < count; i++)
        if (!VEC_PUSH(&index->entries, (uint64_t)hashes[i] << 32 | number))
            return vv_fail_memory(err);
    return 0;
}

static size_t bucket_of(const struct sketch_index *index, uint64_t entry) {
    return entry >> (64 - index->bucket_bits);
}

int sketch_index_finish(struct sketch_index *index, vv_error *err) {
    VEC_SORT(&index->entries, object_compare_ids);
    index->bucket_bits = 1;
    while (index->bucket_bits < MAX_BUCKET_BITS && index->entries.len >> index->bucket_bits > 0)
        index->bucket_bits++;
    const size_t count = (size_t)1 << index->bucket_bits;
    index->buckets = malloc((count + 1) * sizeof *index->buckets);
    if (!index->buckets) return vv_fail_memory(err);
    for (uint32_t bucket = 0, at = 0; bucket <= count; bucket++) {
        while (at < index->entries.len && bucket_of(index, index->entries.at[at]) < bucket) at++;
        index->buckets[bucket] = at;
    }
    return 0;
}

static size_t seek(const struct sketch_index *index, uint64_t entry) {
    const uint32_t *const bucket = &index->buckets[bucket_of(index, entry)];
    size_t low = bucket[0];
    for (size_t high = bucket[1]; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (index->entries.at[middle] < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A vote has the blob's number in its high half, and the hash in its low one. */
static bool collect_votes(struct sketch_index *index, const anchor_list *anchors, uint32_t least) {
    index->votes.len = 0;
    for (size_t i = 0; i < anchors->len; i++) {
        const uint64_t hash = anchors->at[i].hash;
        const size_t first = seek(index, hash << 32 | least);
        const size_t end = VV_MIN(first + VOTES_PER_ANCHOR, index->entries.len);
        for (size_t at = first; at < end && index->entries.at[at] >> 32 == hash; at++)
            if (!VEC_PUSH(&index->votes, index->entries.at[at] << 32 | hash)) return false;
    }
    VEC_SORT(&index->votes, object_compare_ids);
    return true;
}

/* Counts the different votes for the blob at *at, and moves that on to the next blob. */
static size_t count_votes(const struct sketch_index *index, size_t *at) {
    const uint64_t *const votes = index->votes.at;
    size_t count = 1;
    for (++*at; *at < index->votes.len && votes[*at] >> 32 == votes[*at - 1] >> 32; ++*at)
        count += votes[*at] != votes[*at - 1];
    return count;
}

int sketch_index_find(struct sketch_index *index, const anchor_list *anchors, uint32_t least,
                      uint32_t *out, vv_error *err) {
    if (!collect_votes(index, anchors, least)) return vv_fail_memory(err);
    size_t most = 0;
    for (size_t at = 0; at < index->votes.len;) {
        const size_t count = count_votes(index, &at);
        most = VV_MAX(most, count);
    }
    for (size_t at = 0; at < index->votes.len;) {
        *out = (uint32_t)(index->votes.at[at] >> 32);
        if (count_votes(index, &at) >= most - most / TOLERANCE_IN) return 1;
    }
    return 0;
}
