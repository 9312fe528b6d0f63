/* Finds tables by name, in a hash table that a look-up brings up to date. */
#include "region/set_state.h"
#include "region/sstable/bloom.h"

static struct varve_table **bucket_of(struct region_set *set, const char *name) {
    return &set->names.buckets[bloom_hash(slice_of_string(name)) % VV_COUNT(set->names.buckets)];
}

static void add_new_tables_locked(struct region_set *set) {
    for (; set->names.count < set->tables.len; set->names.count++) {
        struct varve_table *const t = set->tables.at[set->names.count];
        struct varve_table **const bucket = bucket_of(set, t->schema->name);
        t->next_in_bucket = *bucket;
        *bucket = t;
    }
}

struct varve_table *region_set_find_table_at(struct region_set *set, const char *name,
                                             int64_t as_of) {
    pthread_mutex_lock(&set->state_mu);
    add_new_tables_locked(set);
    struct varve_table *t = *bucket_of(set, name);
    pthread_mutex_unlock(&set->state_mu);
    while (t && (strcmp(t->schema->name, name) != 0 || !table_schema_at(t, as_of)))
        t = t->next_in_bucket;
    return t;
}

struct varve_table *region_set_find_table(struct region_set *set, const char *name) {
    return region_set_find_table_at(set, name, VARVE_PRESENT);
}
