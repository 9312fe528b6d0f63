#include "cluster/client/cluster_view.h"

#include "base/thread.h"
#include "cluster/client/changes_table.h"
#include "cluster/client/pause.h"
#include "cluster/metastore/change_index.h"
#include "cluster/storage/env_rados.h"
#include "region/catalog/root.h"

#define CACHE_BYTES (32 * VV_MIB)
/* How long a standby is given to replace a master that has died. */
#define STANDBY_NS (3 * VV_NS_PER_S)

enum {
    ATTEMPTS = 4, /* A split, or a compaction of the catalog, may come between two of the reads. */
    POLL_MS = 200,
};

struct opening {
    struct client *client;
    struct view_options options;
    struct cluster_view *view;
    time_list written;
};

static void drop_store(struct cluster_view *view) {
    vv_error ignored;
    (void)varve_close(view->db, &ignored);
    if (view->env) view->env->ops->destroy(view->env);
    view->db = NULL;
    view->env = NULL;
}

/* No node keeps the store's root up to date, so the view gets a corrected copy. */
static int take_snapshot(struct opening *o, vv_error *err) {
    struct client *const c = o->client;
    drop_store(o->view);
    struct root root = {0};
    if (env_rados_snapshot(c->cluster->pool, o->options.depth >= VIEW_SIZES, &o->view->env, err) <
        0)
        return vv_error_code(err);
    struct env *const env = o->view->env;
    env->key = c->mirror.env->key;
    if (root_load(env, &root, err) < 0) return vv_error_code(err);
    root.flushed = VV_MAX(root.flushed, region_set_last_commit(mirror_of(c)));
    root.clock.lower_bound = VV_MAX(root.clock.lower_bound, client_now(c));
    return root_save(env, &root, err);
}

static int check_seconds_written(const struct opening *o, vv_error *err) {
    time_list posted = {0};
    int status = change_index_list(o->client->cluster->pool, &posted, err);
    for (size_t i = 0; status == 0 && i < posted.len; i++) {
        const size_t at = time_list_seek(&o->written, posted.at[i]);
        if (at == o->written.len || o->written.at[at] != posted.at[i])
            status = vv_fail(err, -EBUSY, "the store changes faster than a copy can begin");
    }
    VEC_FREE(&posted);
    return status;
}

static int cut(void *context, vv_error *err) {
    struct opening *const o = context;
    if (o->options.depth == VIEW_TO_COPY && check_seconds_written(o, err) < 0)
        return vv_error_code(err);
    return take_snapshot(o, err);
}

static int take_files(struct opening *o, vv_error *err) {
    struct client *const c = o->client;
    /* Flush before a pause too, so that the pause has little left to flush. */
    if ((o->options.depth >= VIEW_FLUSHED &&
         client_ask_all(c, WIRE_EMPTY_CALL(FLUSH), CALL_IDEMPOTENT_LONG, client_take_last_commit, c,
                        err) < 0) ||
        (o->options.depth == VIEW_TO_COPY && client_write_seconds(c, &o->written, err) < 0))
        return vv_error_code(err);
    const struct pause pause = {.flushes = true, .work = cut, .only_reads = true, .context = o};
    if (o->options.depth >= VIEW_EXACT) return pause_run(c, &pause, err);
    return shared_refresh(mirror_of(c), REFRESH_REGIONS, err) < 0 ? vv_error_code(err)
                                                                  : take_snapshot(o, err);
}

static int try_opening(struct opening *o, vv_error *err) {
    if (take_files(o, err) < 0) return vv_error_code(err);
    const struct varve_options options = {
        .cache_bytes = CACHE_BYTES, .region_bytes = o->options.region_bytes, .read_only = true};
    const struct embedding how = {.work = EMBEDDED_INLINE, .key = o->client->mirror.env->key};
    return embedded_open_as(o->view->env, &options, &how, &o->view->db, err);
}

static int lock_files(struct opening *o, vv_error *err) {
    if (o->options.depth < VIEW_FLUSHED || o->options.has_files_locked) return 0;
    if (lease_open(&o->client->cluster->address, &o->client->cluster->key, LEASE_OF_COMMAND_MS,
                   &o->view->lease, err) < 0)
        return vv_error_code(err);
    return lease_lock_waiting(o->view->lease, LOCK_FILES, "reading the whole store", UINT32_MAX,
                              err);
}

/* Returns whether a node has died, and no master is running to replay its log. */
static int awaits_missing_master(const struct opening *o, vv_error *err) {
    node_list nodes = {0};
    object_ids alive = {0};
    const int has_master = lease_is_locked(o->view->lease, LOCK_MASTER, false, err);
    if (has_master != 0) return VV_MIN(has_master, 0);
    int status = membership_list(o->client->cluster->pool, &nodes, err);
    if (status == 0) status = lease_list(o->view->lease, true, &alive, err);
    for (size_t i = 0; status == 0 && i < nodes.len; i++)
        status = role_has_regions(nodes.at[i].role) && !object_ids_have(&alive, nodes.at[i].id);
    VEC_FREE(&nodes);
    VEC_FREE(&alive);
    return status;
}

/* Without a master nobody fences a dead node, so it stays in the membership, and calls to it would
 * wait for a long time. */
static int check_recoverable(const struct opening *o, vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + STANDBY_NS;
    int status = 0;
    while (o->view->lease && (status = awaits_missing_master(o, err)) > 0 &&
           thread_now_ns() < deadline_ns)
        thread_sleep_ms(POLL_MS);
    if (status <= 0) return status;
    return vv_fail(err, -ETIMEDOUT,
                   "a server has died, and no master is running to replay its log; start 'varve "
                   "master', or run 'varve fsck --repair'");
}

int view_open(struct client *c, struct view_options options, struct cluster_view *out,
              vv_error *err) {
    *out = (struct cluster_view){0};
    struct opening o = {.client = c, .options = options, .view = out};
    int status = lock_files(&o, err);
    if (status == 0) status = check_recoverable(&o, err);
    for (int i = 0; status == 0; i++) {
        status = try_opening(&o, err);
        if ((status != -EBADMSG && status != -EBUSY) || i == ATTEMPTS) break;
        status = 0;
    }
    VEC_FREE(&o.written);
    return status < 0 ? view_close(out, status, err) : 0;
}

int view_close(struct cluster_view *view, int status, vv_error *err) {
    vv_error cause;
    if (view->lease && lease_check(view->lease, &cause) < 0)
        status =
            vv_fail(err, cause.code, "%s, so files may have gone meanwhile; try again", cause.msg);
    drop_store(view);
    lease_close(view->lease);
    view->lease = NULL;
    return status;
}

static int close_system_view(struct cluster_view *view, int status, vv_error *err) {
    status = view_close(view, status, err);
    free(view);
    return status;
}

int cluster_system_view_open(struct varve *db, enum system_view_use use, struct system_view *out,
                             vv_error *err) {
    struct cluster_view *const view = malloc(sizeof *view);
    const struct view_options options = {.depth = use == SYSTEM_VIEW_TO_COPY ? VIEW_TO_COPY
                                                                             : VIEW_EXACT};
    if (!view || view_open(client_of(db), options, view, err) < 0) {
        const int status = view ? vv_error_code(err) : vv_fail_memory(err);
        free(view);
        return status;
    }
    *out = (struct system_view){view->db, view, close_system_view};
    return 0;
}
