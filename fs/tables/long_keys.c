#include "fs/tables/long_keys.h"

#include <stdlib.h>

#include "fs/tables/keys.h"

struct long_key {
    struct cache_item item;
    size_t len;
    uint8_t bytes[];
};

static void destroy(struct cache_item *item) {
    free(VV_CONTAINER(item, struct long_key, item));
}

static void note(struct tables *t, vv_slice key, struct cache_key digest) {
    struct long_key *const known = malloc(sizeof *known + key.len);
    if (!known) return;
    known->item = (struct cache_item){.bytes = sizeof *known + key.len, .destroy = destroy};
    known->len = key.len;
    memcpy(known->bytes, key.ptr, key.len);
    cache_release(t->long_keys, cache_add(t->long_keys, digest, &known->item));
}

void long_keys_note(struct tables *t, vv_slice key) {
    note(t, key, key_digest(key));
}

static bool recall(struct tables *t, struct cache_key digest, vv_slice start, struct buf *out) {
    struct cache_item *const item = cache_find(t->long_keys, digest);
    if (!item) return false;
    const struct long_key *const known = VV_CONTAINER(item, struct long_key, item);
    const bool fits = slice_starts_with(slice_of(known->bytes, known->len), start);
    if (fits) buf_set(out, slice_of(known->bytes, known->len));
    cache_release(t->long_keys, item);
    return fits;
}

enum {
    SEARCH_FOUND = 1,
    SEARCH_PASSED,
};

struct search {
    vv_slice start;
    struct cache_key digest;
    struct buf found;
};

static int try_key(void *context, vv_slice key) {
    struct search *const s = context;
    if (!slice_starts_with(key, s->start)) return SEARCH_PASSED;
    const struct cache_key digest = key_digest(key);
    if (digest.object != s->digest.object || digest.part != s->digest.part) return 0;
    buf_set(&s->found, key);
    return SEARCH_FOUND;
}

/* Names tend to be used in order, so the search begins at the last one that was. */
static int search(const struct table_location *dir, struct cache_key last,
                  struct visibility visibility, struct search *s) {
    struct buf from = {0};
    int rc = 0;
    if (recall(dir->tables, last, s->start, &from) && !from.failed)
        rc = keys_visit(dir, visibility, buf_slice(&from), try_key, s);
    buf_free(&from);
    if (rc == 0 || rc == SEARCH_PASSED) rc = keys_visit(dir, visibility, s->start, try_key, s);
    if (rc != SEARCH_FOUND) return rc < 0 ? rc : -ENOENT;
    if (!s->found.failed) note(dir->tables, buf_slice(&s->found), s->digest);
    return 0;
}

int long_keys_find(const struct table_location *dir, struct table_path *path,
                   struct visibility visibility, struct cache_key digest, struct buf *key) {
    struct tables *const t = dir->tables;
    pthread_mutex_lock(&t->mu);
    const struct cache_key last = path->last_long_key;
    path->last_long_key = digest;
    pthread_mutex_unlock(&t->mu);

    struct search s = {.start = buf_slice(key), .digest = digest};
    const int rc = recall(t, digest, s.start, &s.found) ? 0 : search(dir, last, visibility, &s);
    buf_free(key);
    *key = s.found;
    return rc == 0 && key->failed ? -ENOMEM : rc;
}
