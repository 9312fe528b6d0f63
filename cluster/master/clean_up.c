/* Cleans up after the nodes: their old records in the metastore, their trash, and small regions. */
#include "cluster/client/changes_table.h"
#include "cluster/master/master.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "cluster/metastore/owners.h"

/* ---- The metastore ---- */

/* A node that answers has finished with these batches, and has their outcomes in its log.
 */
static int remove_decisions(struct client *c, vv_error *err) {
    decision_list old = {0};
    int status = decisions_list(c->cluster->pool, &old, err);
    if (status == 0 && old.len > 0)
        status = client_ask_all(c, WIRE_EMPTY_CALL(PING), CALL_IDEMPOTENT, NULL, NULL, err);
    for (size_t i = 0; status == 0 && i < old.len; i++)
        status = decision_remove(&c->writer, old.at[i], err);
    VEC_FREE(&old);
    return status;
}

static int add_region(void *ids, const struct varve_table *table, uint64_t region,
                      vv_slice from_row, uint64_t owner) {
    (void)table, (void)from_row, (void)owner;
    return !VEC_PUSH((object_ids *)ids, region);
}

struct orphans {
    object_ids regions; /* That the catalog lists. */
    ownership_list owners;
    object_ids manifests;
};

static void free_orphans(struct orphans *s) {
    VEC_FREE(&s->regions);
    VEC_FREE(&s->owners);
    VEC_FREE(&s->manifests);
}

/* Returns whether there may be records or manifests of regions that the catalog does not list. */
static int find_orphans(struct client *c, struct orphans *s, vv_error *err) {
    free_orphans(s);
    if (owners_read(c->cluster->pool, &s->owners, err) < 0 ||
        object_list_ids(c->mirror.env, OBJECT_MANIFEST, &s->manifests, err) < 0 ||
        shared_refresh(mirror_of(c), REFRESH_TABLES, err) < 0)
        return vv_error_code(err);
    if (shared_visit_regions(mirror_of(c), add_region, &s->regions) ||
        !VEC_PUSH(&s->regions, shared_catalog_region(mirror_of(c))))
        return vv_fail_memory(err);
    VEC_SORT(&s->regions, object_compare_ids);
    return s->manifests.len > s->regions.len || s->owners.len >= s->regions.len;
}

static int remove_found_orphans(struct client *c, struct orphans *s, vv_error *err) {
    struct env *const env = c->mirror.env;
    int status = find_orphans(c, s, err);
    for (size_t i = 0; status >= 0 && i < s->owners.len; i++)
        if (!object_ids_have(&s->regions, s->owners.at[i].region))
            status = owners_delete(&c->writer, s->owners.at[i].region, err);
    for (size_t i = 0; status >= 0 && i < s->manifests.len; i++)
        if (!object_ids_have(&s->regions, s->manifests.at[i]))
            status = object_try_remove(env, OBJECT_MANIFEST, s->manifests.at[i], err);
    return VV_MIN(status, 0);
}

/* It takes the catalog lock, since a split writes these before the catalog lists its regions. */
static int remove_orphans(struct client *c, vv_error *err) {
    struct orphans s = {0};
    int status = find_orphans(c, &s, err);
    if (status > 0 && (status = catalog_lock_take(&c->writer, err)) == 0) {
        status = remove_found_orphans(c, &s, err);
        vv_error ignored; /* Whoever waits for it takes it away. */
        (void)catalog_lock_release(&c->writer, &ignored);
    }
    free_orphans(&s);
    return status;
}

static int remove_dedup_records(struct client *c, vv_error *err) {
    node_list nodes = {0};
    int status = membership_list(c->cluster->pool, &nodes, err);
    if (status == 0) status = dedup_records_remove_old(&c->writer, &nodes, err);
    VEC_FREE(&nodes);
    return status;
}

/* ---- A round ---- */

static int look_at_manifests(struct master *m, vv_error *err) {
    object_ids trashed = {0};
    struct cluster_view view;
    /* The trash is listed first, so that the view is newer than whatever put a file there. */
    int status = master_list_trash(m, &trashed, err);
    if (status == 0 && (status = master_open_view(m, VIEW_MANIFESTS, &view, err)) == 0) {
        if (trashed.len > 0 && (status = master_lock_files(m, false, err)) == 0) {
            status = master_empty_trash(m, &trashed, &view, err);
            master_unlock_files(m);
        }
        if (status == 0 || status == -EBUSY)
            status = m->is_collecting ? 0 : master_merge_small(m, &view, err);
        status = view_close(&view, status, err);
    }
    VEC_FREE(&trashed);
    return status;
}

int master_clean_up(struct master *m, vv_error *err) {
    struct client *const c = m->client;
    if (look_at_manifests(m, err) < 0 || remove_orphans(c, err) < 0 ||
        remove_dedup_records(c, err) < 0 || remove_decisions(c, err) < 0)
        return vv_error_code(err);
    return client_write_seconds(c, NULL, err);
}
