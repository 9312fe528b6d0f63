#include "fs/undo/branch_eviction.h"

#include "fs/history/history.h"
#include "fs/history/id_set.h"
#include "fs/history/merged_walk.h"
#include "fs/history/retained.h"
#include "fs/undo/past_contents.h"

struct eviction {
    uint64_t top;
    struct retained retained;
    struct id_set directories;
    struct id_set files;
    vv_error *err;
};

static int enter_unless_policy(void *context, const struct path_binding *dir,
                               struct period *within) {
    struct eviction *const e = context;
    if (dir->id != e->top && retained_has_own_policy(&e->retained, dir->id)) {
        *within = (struct period){0};
        return 0;
    }
    const int rc = id_set_add(&e->directories, dir->id, e->err);
    return VV_MIN(rc, 0);
}

static int add_file(void *context, const struct path_binding *binding) {
    struct eviction *const e = context;
    const int rc = S_ISREG(binding->type) ? id_set_add(&e->files, binding->id, e->err) : 0;
    return VV_MIN(rc, 0);
}

static int is_elsewhere(void *context, const struct varve_cell *cell, struct period period,
                        vv_error *err) {
    (void)period;
    struct link_name link;
    if (rows_decode_link(cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    return !id_set_has(&((struct eviction *)context)->directories, link.dir);
}

int branch_evict(const struct rows *rows, uint64_t dir, int64_t time, vv_error *err) {
    struct eviction e = {.top = dir, .err = err};
    struct past_contents contents = {.rows = rows, .before = time};
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    const struct merged_walk_request walk = {.dir = dir,
                                             .as_of = now.time,
                                             .choose = enter_unless_policy,
                                             .visit = add_file,
                                             .context = &e};
    const struct period lost = {tree_forked(rows) + 1, time};
    if (rc == 0) rc = retained_open(rows, now.time, &e.retained, err);
    if (rc == 0) rc = id_set_add(&e.directories, dir, err);
    if (rc >= 0 && lost.from < lost.until) rc = merged_walk_run(rows, &walk, err);
    for (uint64_t id = 0; rc >= 0 && (id = id_set_next(&e.files, id));) {
        rc = history_scan_inode(rows, (struct fs_ref){id, now.time}, FAMILY_BIT(FAMILY_LINK), lost,
                                is_elsewhere, &e, err);
        if (rc == 0) rc = past_contents_add(&contents, id, err);
    }
    if (rc >= 0) rc = past_contents_apply(&contents, err);
    past_contents_free(&contents);
    id_set_free(&e.directories);
    id_set_free(&e.files);
    retained_close(&e.retained);
    moment_unpin(&now);
    return rc;
}
