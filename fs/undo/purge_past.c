#include "fs/undo/purge_past.h"

#include "base/cancel.h"
#include "fs/core/undo_ops.h"
#include "fs/history/discarded.h"
#include "fs/history/merged_walk.h"
#include "fs/undo/purge_set.h"
#include "table/discard.h"
#include "table/system_tables.h"

enum {
    MARKS_PER_BATCH = 1 << 12
};

struct purge_past {
    const struct purge_past_request *request;
    struct purge_past_result *result;
    const struct rows *rows;
    struct purge_set set;
    uint64_t named_file; /* What the path leads to now, unless that is a directory. */
    struct discard *discard;
    VEC(uint64_t) queued; /* In order. */
    struct sorter *paths;
    vv_error *err;
};

/* ---- Discarding ---- */

static int commit_marks(const struct purge_past *p, vv_error *err) {
    struct varve_batch *batch = NULL;
    int rc = system_tables_batch_new(p->rows->db, &batch, err);
    for (size_t i = 0; rc == 0 && i < p->queued.len;) {
        varve_batch_allow_reserve(batch);
        if (i == 0) discarded_put_store_mark(p->rows, batch);
        for (const size_t end = VV_MIN(i + MARKS_PER_BATCH, p->queued.len); i < end; i++)
            discarded_put_mark(p->rows, batch, p->queued.at[i]);
        rc = varve_batch_commit(batch, NULL, err);
    }
    varve_batch_free(batch);
    return rc;
}

/* Applying begins with a flush, so no crash leaves a marker without its mark. */
static int apply_queue(struct purge_past *p, vv_error *err) {
    if (commit_marks(p, err) < 0) return vv_error_code(err);
    p->queued.len = 0;
    return discard_apply(p->discard, err);
}

static int add_file(struct purge_past *p, uint64_t id, struct discard_sizes *sizes, vv_error *err) {
    const struct interval past = {0, p->set.now.time};
    struct rows_key first;
    struct rows_key end;
    const struct discarded_rows row = {
        rows_id_key(&first, id), rows_id_key(&end, id + 1), {&past, 1}};
    const int is_queued = discard_add(p->discard, &row, sizes, err);
    if (is_queued <= 0) return is_queued;
    p->result->files++;
    if (!VEC_PUSH(&p->queued, id)) return vv_fail_memory(err);
    return !p->request->preview && discard_is_full(p->discard) ? apply_queue(p, err) : 0;
}

/* A file loses its past if a purge of the path would erase it. So does the very file that the path
 * names, whatever other links it has. */
static int add_files(struct purge_past *p, vv_error *err) {
    struct discard_sizes sizes = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < p->set.inodes.len; i++) {
        const struct purge_inode *const inode = &p->set.inodes.at[i];
        if (inode->flags & PURGE_DIRECTORY || !fs_keeps_history(inode->id)) continue;
        if (inode->flags & PURGE_ERASED || inode->id == p->named_file)
            rc = add_file(p, inode->id, &sizes, err);
        else
            p->result->files_shared++;
    }
    p->result->bytes = sizes.taken;
    p->result->spared_bytes = sizes.spared;
    return rc;
}

/* ---- The dry run ---- */

static int compare_ids(const void *left, const void *right) {
    return VV_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int add_path_if_queued(void *context, const struct path_binding *binding) {
    const struct purge_past *const p = context;
    if (!bsearch(&binding->id, p->queued.at, p->queued.len, sizeof *p->queued.at, compare_ids))
        return 0;
    sorter_put_string(sorter_new_record(p->paths), binding->path);
    return sorter_add(p->paths, p->err);
}

static int find_paths(void *context, struct sorter *sorter, vv_error *err) {
    struct purge_past *const p = context;
    p->paths = sorter;
    const struct merged_walk_request walk = {.path = p->request->path,
                                             .as_of = p->set.now.time,
                                             .visits_every_path = true,
                                             .visit = add_path_if_queued,
                                             .context = p};
    return p->queued.len > 0 ? merged_walk_run(p->rows, &walk, err) : 0;
}

static int preview_path(void *context, vv_slice record, vv_error *err) {
    const struct purge_past_request *const request = ((struct purge_past *)context)->request;
    return cancel_if_negative(request->preview(request->context, (const char *)record.ptr, false),
                              err);
}

/* ---- The whole ---- */

static int run(struct purge_past *p, vv_error *err) {
    const char *const path = p->request->path;
    const struct discard_options options = {.table = p->rows->table,
                                            .families = FAMILY_BIT(FAMILY_DATA)};
    struct fs_attr named;
    if (purge_set_build(&p->set, path, err) < 0) return vv_error_code(err);
    const int found = history_path_resolve(p->rows, path, p->set.now.time, &named, err);
    if (found > 0 && !S_ISDIR(named.mode)) p->named_file = named.id;
    if (found < 0 || discard_open(p->rows->db, &options, &p->discard, err) < 0 ||
        add_files(p, err) < 0)
        return vv_error_code(err);
    if (!p->request->preview) return apply_queue(p, err);
    return sorter_run(&(struct sorter_job){find_paths, preview_path, p, p->rows}, err);
}

int purge_past_run(struct fs *fs, const struct purge_past_request *request,
                   struct purge_past_result *out, vv_error *err) {
    *out = (struct purge_past_result){0};
    struct purge_past p = {.request = request,
                           .result = out,
                           .rows = fs_rows(fs),
                           .set = {.rows = fs_rows(fs), .is_dry_run = true},
                           .err = err};
    undo_ops_begin(fs);
    (void)fs_commit(fs, err); /* It fails on a full disk, where this has to work. */
    const int rc = run(&p, err);
    purge_set_free(&p.set);
    if (!request->preview && out->files > 0)
        undo_notify(&request->listener, UNDO_PAST_CHANGED, 0, NULL);
    undo_ops_end(fs);
    discard_close(p.discard);
    VEC_FREE(&p.queued);
    return rc < 0 ? vv_wrap(err, "purge the history of /%s", request->path) : 0;
}
