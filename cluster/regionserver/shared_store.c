#include "cluster/regionserver/shared_store.h"

#include "base/env/clock.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/change_index.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "cluster/storage/env_rados.h"

static struct writer_id *writer_id_of(void *shared) {
    return ((struct shared_store *)shared)->writer;
}

static int read_owners(void *shared, ownership_list *out, vv_error *err) {
    return owners_read(writer_id_of(shared)->pool, out, err);
}

static int write_owners(void *shared, const struct ownership *records, size_t count,
                        vv_error *err) {
    return owners_write(writer_id_of(shared), records, count, err);
}

static int take_catalog_lock(void *shared, vv_error *err) {
    return catalog_lock_take(writer_id_of(shared), err);
}

static void release_catalog_lock(void *shared) {
    vv_error ignored; /* Others revoke the lock after a timeout. */
    (void)catalog_lock_release(writer_id_of(shared), &ignored);
}

static int publish_seconds(void *shared, const time_list *seconds, vv_error *err) {
    return change_index_post(writer_id_of(shared), seconds, err);
}

int shared_store_init(struct shared_store *shared, struct writer_id *writer, uint64_t node,
                      vv_error *err) {
    *shared = (struct shared_store){
        .writer = writer,
        .sharing = {.context = shared,
                    .node = node,
                    .read_owners = read_owners,
                    .write_owners = write_owners,
                    .take_catalog_lock = take_catalog_lock,
                    .release_catalog_lock = release_catalog_lock,
                    .publish_seconds = publish_seconds},
        .env = env_rados_new(writer, (struct env_rados_options){.log_owner = node}),
    };
    return shared->env ? 0 : vv_fail_memory(err);
}

int shared_store_open(struct shared_store *shared, const struct varve_options *options,
                      struct embedding how, vv_error *err) {
    struct varve_options existing = *options;
    existing.mode = VARVE_OPEN_EXISTING;
    existing.read_only = false;
    how.sharing = &shared->sharing;
    uint64_t rewinds = 0;
    if (membership_get_rewinds(shared->writer->pool, &rewinds, err) < 0) return vv_error_code(err);
    const int status = embedded_open_as(shared->env, &existing, &how, &shared->db, err);
    if (status == 0) shared_clock(shared->db->regions)->rewinds = rewinds;
    if (status != -ENOENT) return status;
    return vv_fail(err, status, "it has not been made yet; run 'varve init' again");
}

void shared_store_close(struct shared_store *shared) {
    vv_error ignored;
    (void)varve_close(shared->db, &ignored);
    if (shared->env) shared->env->ops->destroy(shared->env);
    *shared = (struct shared_store){0};
}

int shared_store_check(const struct shared_store *shared, struct lease *lease, vv_error *err) {
    if (lease_has_ended(lease))
        return vv_fail(err, -ENOLCK, "this process's lease in ZooKeeper has ended");
    if (writer_id_check(shared->writer, err) < 0) return vv_error_code(err);
    return region_set_check_running(shared->db->regions, err);
}

int shared_store_find_table(const struct shared_store *shared, uint32_t id,
                            struct varve_table **out, vv_error *err) {
    *out = region_set_table(shared->db->regions, id);
    return *out ? 0 : vv_fail(err, -EPROTO, "there is no table number %u", id);
}
