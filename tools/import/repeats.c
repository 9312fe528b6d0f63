#include "tools/import/repeats.h"

#include <stdlib.h>
#include <xxhash.h>

#include "tools/import/temp_file.h"

enum {
    KEYS_PER_PASS = 1 << 19,
    SPARE_SLOTS = 1 << 10,
};

struct entry {
    uint64_t hash;
    uint16_t more_hash;
    uint16_t allowed; /* In a slot: what is left of that. */
    uint32_t tag;
    uint64_t line; /* 0 in an empty slot. */
};

int repeats_add(struct repeats *r, vv_slice key, uint32_t tag, uint32_t allowed, uint64_t line,
                vv_error *err) {
    const XXH128_hash_t hash = XXH3_128bits(key.ptr, key.len);
    struct repeats_part *const part = &r->parts[(hash.high64 >> 32) % REPEATS_PARTS];
    if (!part->file && temp_file_open(&part->file, err) < 0) return vv_error_code(err);
    part->count++;
    const struct entry entry = {hash.low64, (uint16_t)hash.high64, (uint16_t)allowed, tag, line};
    return temp_file_write(part->file, slice_of(&entry, sizeof entry), err);
}

struct seen {
    struct entry *slots;
    size_t count;
};

static void count_entry(struct seen *seen, const struct entry *entry,
                        struct repeat_count *repeat_count) {
    size_t at = entry->hash % seen->count;
    for (size_t tried = 0; seen->slots[at].line; tried++, at = (at + 1) % seen->count) {
        const struct entry *const slot = &seen->slots[at];
        if (slot->hash == entry->hash && slot->more_hash == entry->more_hash) break;
        VV_ASSERT(tried < seen->count);
    }
    struct entry *const slot = &seen->slots[at];
    if (!slot->line) *slot = *entry;
    if (slot->tag != entry->tag &&
        (!repeat_count->unlike_line || entry->line < repeat_count->unlike_line)) {
        repeat_count->unlike_line = entry->line;
        repeat_count->unlike_original_line = slot->line;
    }
    if (slot->allowed > 0) {
        slot->allowed--;
    } else if (repeat_count->count++ == 0 || entry->line < repeat_count->line) {
        repeat_count->line = entry->line;
        repeat_count->original_line = slot->line;
    }
}

/* A part that is too large for memory is read several times, each for a share of its keys. */
static int count_part(const struct repeats_part *part, struct repeat_count *repeat_count,
                      vv_error *err) {
    const uint64_t passes = part->count / KEYS_PER_PASS + 1;
    struct seen seen = {.count = 2 * (part->count / passes) + SPARE_SLOTS};
    int rc = 0;
    for (uint64_t pass = 0; rc == 0 && pass < passes; pass++) {
        if (temp_file_rewind(part->file, err) < 0) return vv_error_code(err);
        seen.slots = calloc(seen.count, sizeof *seen.slots);
        if (!seen.slots) return vv_fail_memory(err);
        struct entry entry;
        while ((rc = temp_file_read(part->file, &entry, sizeof entry, err)) > 0) {
            if (entry.more_hash % passes == pass) count_entry(&seen, &entry, repeat_count);
        }
        free(seen.slots);
    }
    return rc;
}

int repeats_count(struct repeats *r, struct repeat_count *out, vv_error *err) {
    *out = (struct repeat_count){0};
    for (size_t i = 0; i < REPEATS_PARTS; i++) {
        if (r->parts[i].file && count_part(&r->parts[i], out, err) < 0) return vv_error_code(err);
    }
    return 0;
}

void repeats_free(struct repeats *r) {
    for (size_t i = 0; i < REPEATS_PARTS; i++) temp_file_close(r->parts[i].file);
    *r = (struct repeats){0};
}
