#include "cluster/metastore/owners.h"

#include "base/env/clock.h"
#include "cluster/metastore/catalog_lock.h"

enum {
    RECORDS_A_CHANGE = 256
};

struct encoded {
    uint8_t bytes[3 * sizeof(uint64_t)];
};

static vv_slice encode(const struct ownership *record, struct encoded *space) {
    store_u64(space->bytes, record->node);
    store_u64(space->bytes + sizeof(uint64_t), (uint64_t)record->last_commit);
    store_u64(space->bytes + 2 * sizeof(uint64_t), (uint64_t)record->lower_bound);
    return slice_of(space->bytes, record->node || record->lower_bound ? sizeof space->bytes : 0);
}

static int add_record(void *list, const char *name, vv_slice value, vv_error *err) {
    struct cursor c = cursor_over(value);
    struct ownership record = {.region = metastore_id_of(name), .node = cursor_u64(&c)};
    record.last_commit = clock_time_get(&c);
    record.lower_bound = clock_time_get(&c);
    if (!cursor_done(&c))
        return vv_fail(err, -EBADMSG, "the metastore's " METASTORE_OWNERS "%s is malformed", name);
    return VEC_PUSH((ownership_list *)list, record) ? 0 : vv_fail_memory(err);
}

int owners_read(struct pool *pool, ownership_list *out, vv_error *err) {
    out->len = 0;
    return metastore_list(pool, METASTORE_OWNERS, add_record, out, err);
}

int owners_write(struct writer_id *writer, const struct ownership *records, size_t count,
                 vv_error *err) {
    for (size_t done = 0; done < count;) {
        /* A split or a merge has the catalog lock. A node hands its own regions over without. */
        const struct metastore_change change =
            fencing_token() ? catalog_lock_begin(writer) : metastore_begin(writer);
        for (const size_t end = VV_MIN(done + RECORDS_A_CHANGE, count); done < end; done++)
            metastore_put(change, metastore_key(METASTORE_OWNERS, records[done].region).text,
                          encode(&records[done], &(struct encoded){0}));
        if (metastore_commit(change, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int owners_reassign(struct writer_id *writer, const struct ownership *record, uint64_t node,
                    vv_error *err) {
    const struct metastore_key key = metastore_key(METASTORE_OWNERS, record->region);
    struct ownership next = *record;
    next.node = node;
    const struct metastore_change change = metastore_begin(writer);
    metastore_require(change, key.text, encode(record, &(struct encoded){0}));
    metastore_put(change, key.text, encode(&next, &(struct encoded){0}));
    return metastore_commit(change, err);
}

int owners_delete(struct writer_id *writer, uint64_t region, vv_error *err) {
    const struct metastore_change change = catalog_lock_begin(writer);
    metastore_delete(change, metastore_key(METASTORE_OWNERS, region).text);
    return metastore_commit(change, err);
}
