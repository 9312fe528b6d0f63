/* Removes sorted files. A node only puts one in the trash, because after a split a region on
 * another node may list it too. */
#include "base/thread.h"
#include "base/thread_pool.h"
#include "cluster/master/master.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/parts.h"
#include "region/retention/reclaim.h"

enum {
    QUIESCE_POLL_MS = 50
};

static int add_trashed(void *ids, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    return VEC_PUSH((object_ids *)ids, metastore_id_of(name)) ? 0 : vv_fail_memory(err);
}

int master_list_trash(struct master *m, object_ids *out, vv_error *err) {
    return metastore_list(m->client->cluster->pool, METASTORE_TRASH, add_trashed, out, err);
}

/* ---- Taking files out ---- */

struct removal {
    struct writer_id *writer;
    const uint64_t *files;
    vv_error failures[THREAD_POOL_MAX_ITEMS]; /* The code is 0 where there is none. */
};

static void remove_file(void *context, size_t item) {
    struct removal *const r = context;
    const struct object_name name = object_name(OBJECT_SORTED, r->files[item]);
    if (parts_remove(r->writer, name.text, &r->failures[item]) == 0) r->failures[item].code = 0;
}

static int check_removed(void *context, size_t item, vv_error *err) {
    const vv_error *const failure = &((struct removal *)context)->failures[item];
    return failure->code ? vv_fail_as(err, failure) : 0;
}

static int delete_trash_keys(struct writer_id *writer, const uint64_t *files, size_t count,
                             vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    for (size_t i = 0; i < count; i++)
        metastore_delete(
            change,
            metastore_key_named(METASTORE_TRASH, object_name(OBJECT_SORTED, files[i]).text).text);
    return metastore_commit(change, err);
}

/* Several at once: each takes three round trips, and all servers together fill the trash. */
static int take_from_trash(struct master *m, const object_ids *files, bool removes, vv_error *err) {
    struct thread_pool *const workers = thread_pool_new(THREAD_POOL_WAITS);
    struct removal r = {.writer = &m->client->writer};
    int status = 0;
    for (size_t done = 0; status == 0 && done < files->len; done += THREAD_POOL_MAX_ITEMS) {
        const size_t count = VV_MIN(files->len - done, THREAD_POOL_MAX_ITEMS);
        r.files = files->at + done;
        if (peers_are_interrupted(m->client->peers))
            status = vv_fail(err, -ECANCELED, "cancelled");
        else if (removes)
            status = thread_pool_run(
                workers, &(struct thread_pool_job){&r, count, remove_file, check_removed}, err);
        if (status == 0) status = delete_trash_keys(r.writer, r.files, count, err);
    }
    thread_pool_free(workers);
    return status;
}

/* A file is removed in the second round that finds it in no manifest, when a server's reads of it
 * have long ended. A mount's reads can last longer, but it shares no file, and trashes none that it
 * reads. */
int master_empty_trash(struct master *m, const object_ids *trashed, const struct cluster_view *view,
                       vv_error *err) {
    object_ids listed = {0};
    object_ids kept = {0};
    object_ids removable = {0};
    object_ids unlisted = {0};
    int status = reclaim_list_files(view->db->regions, &listed, err);
    for (size_t i = 0; status == 0 && i < trashed->len; i++) {
        const uint64_t file = trashed->at[i];
        object_ids *const fate = object_ids_have(&listed, file)        ? &kept
                                 : object_ids_have(&m->unlisted, file) ? &removable
                                                                       : &unlisted;
        if (!VEC_PUSH(fate, file)) status = vv_fail_memory(err);
    }
    if (status == 0) status = take_from_trash(m, &kept, false, err);
    if (status == 0) status = take_from_trash(m, &removable, true, err);
    VEC_FREE(&listed);
    VEC_FREE(&kept);
    VEC_FREE(&removable);
    VEC_FREE(&m->unlisted);
    m->unlisted = unlisted;
    return status;
}

/* ---- Unused files, whether or not they are in the trash ---- */

static int add_lingering(void *sum, const Wire__Answer *answer, vv_error *err) {
    (void)err;
    *(int64_t *)sum += (int64_t)answer->dropped_files_in_use;
    return 0;
}

/* Returns whether any node still reads a file that it has dropped. */
static int quiesce_nodes(struct master *m, int64_t deadline_ns, vv_error *err) {
    Wire__Call *const quiesce =
        WIRE_CALL(QUIESCE, .quiesce = WIRE_NEW(quiesce, .drops_caches = false));
    for (;; thread_sleep_ms(QUIESCE_POLL_MS)) {
        int64_t lingering = shared_await_maintenance(mirror_of(m->client));
        if (client_ask_all(m->client, quiesce, CALL_IDEMPOTENT_LONG, add_lingering, &lingering,
                           err) < 0)
            return vv_error_code(err);
        if (lingering == 0 || thread_now_ns() >= deadline_ns) return lingering > 0;
    }
}

static int list_stored_files(struct master *m, object_ids *out, vv_error *err) {
    struct env *env = NULL;
    if (env_rados_snapshot(m->client->cluster->pool, true, &env, err) < 0)
        return vv_error_code(err);
    const int status = object_list_ids(env, OBJECT_SORTED, out, err);
    env->ops->destroy(env);
    return status;
}

static int list_listed_files(struct master *m, object_ids *out, vv_error *err) {
    struct cluster_view view;
    if (master_open_view(m, VIEW_MANIFESTS, &view, err) < 0) return vv_error_code(err);
    return view_close(&view, reclaim_list_files(view.db->regions, out, err), err);
}

/* The first wait lets flushes and compactions end, so that each stored file is in a manifest or
 * abandoned. The second waits for the readers of files that were dropped in between. */
int master_remove_unused_files(struct master *m, int64_t patience_ns, vv_error *err) {
    object_ids stored = {0};
    object_ids listed = {0};
    const int64_t deadline_ns = thread_now_ns() + patience_ns;
    int status = list_stored_files(m, &stored, err);
    if (status == 0) status = quiesce_nodes(m, deadline_ns, err);
    if (status == 0) status = list_listed_files(m, &listed, err);
    if (status == 0) status = quiesce_nodes(m, deadline_ns, err);
    size_t unused = 0;
    for (size_t i = 0; i < stored.len; i++)
        if (!object_ids_have(&listed, stored.at[i])) stored.at[unused++] = stored.at[i];
    stored.len = unused;
    if (status == 0) status = take_from_trash(m, &stored, true, err);
    VEC_FREE(&stored);
    VEC_FREE(&listed);
    return status;
}
