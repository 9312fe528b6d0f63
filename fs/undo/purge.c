#include "fs/undo/purge.h"

#include "fs/core/staged_copy.h"
#include "fs/core/undo_ops.h"
#include "fs/undo/losses.h"
#include "fs/undo/purge_erase.h"
#include "fs/undo/purge_report.h"
#include "fs/undo/removal.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

enum {
    MAX_ATTEMPTS = 16
};

struct purge {
    const struct purge_request *request;
    struct walk walk;
    struct purge_set set;
    struct losses losses;
    struct id_map pieces;
    bool is_without_history;
};

/* This is the last chance to learn about an inode without history. */
static int note_removal(void *context, const struct fs_attr *inode, vv_error *err) {
    struct purge *const p = context;
    if (!fs_keeps_history(inode->id) &&
        (purge_set_add(&p->set, inode->id, inode->mode, err) < 0 ||
         losses_add(&p->losses, walk_path(&p->walk), S_ISDIR(inode->mode), err) < 0 ||
         holders_add_pieces(p->set.rows, inode->id, &p->pieces, err) < 0))
        return vv_error_code(err);
    return 0;
}

/* Returns whether the path has gone. */
static int try_removal(struct purge *p, struct plan_delegate delegate, vv_error *err) {
    const struct removal removal = {.walk = &p->walk,
                                    .is_dry_run = p->set.is_dry_run,
                                    .delegate = delegate,
                                    .visit = note_removal,
                                    .context = p};
    const char *path = p->request->path;
    while (p->walk.depth > 0) walk_up(&p->walk);
    char text[FS_MAX_NAME + 1];
    struct fs_name name = {.name = text};
    struct fs_attr inode = {.id = FS_ROOT_ID};
    while (*path) {
        name.dir = inode.id;
        if (walk_follow(&p->walk, &path, text, err) < 0) return vv_error_code(err);
        if (name.dir == FS_ROOT_ID && fs_name_is_reserved(text))
            return vv_fail(err, -EPERM, "%s only shows other paths; purge one of those", text);
        p->is_without_history = !fs_holds_history(&inode);
        const int found = walk_look_up(&p->walk, name, &inode, err);
        if (found <= 0) return found < 0 ? found : 1;
    }
    return removal_run(&removal, name.dir, &inode, err);
}

static int remove_from_present(struct purge *p, vv_error *err) {
    struct fs_attr ignored; /* Resolving checks the spelling. */
    if (history_path_resolve(p->set.rows, p->request->path, VARVE_PRESENT, &ignored, err) < 0)
        return vv_error_code(err);
    /* Later attempts go around the kernel, which is slower and will not remove a mount point. */
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        const int has_gone =
            try_removal(p, i == 0 ? p->request->delegate : (struct plan_delegate){0}, err);
        if (has_gone) return VV_MIN(has_gone, 0);
    }
    return vv_fail(err, -EBUSY,
                   "another program keeps making files in it; stop that and try again");
}

static int collect_pieces(struct purge *p, vv_error *err) {
    for (const struct id_pair *at = NULL; (at = id_map_next(&p->set.inodes, at));)
        if (!(at->value & PURGE_DIRECTORY) &&
            holders_add_pieces(p->set.rows, at->key, &p->pieces, err) < 0)
            return vv_error_code(err);
    return 0;
}

int purge_run(struct fs *fs, const struct purge_request *request, struct purge_result *out,
              vv_error *err) {
    *out = (struct purge_result){0};
    const bool is_dry_run = request->preview != NULL;
    struct purge p = {.request = request,
                      .walk = {.fs = fs, .listener = &request->listener},
                      .set = {.rows = fs_rows(fs), .is_dry_run = is_dry_run},
                      .losses = {.set = &p.set, .request = request, .result = out}};
    undo_ops_begin(fs);
    /* Only so that the report knows of gathered writes; a full disk must not stop a purge. */
    (void)fs_commit(fs, err);
    int rc = remove_from_present(&p, err);
    out->is_without_history = p.is_without_history;
    if (rc == 0 && !is_dry_run) rc = staged_copy_delete_abandoned(fs, err);
    if (rc == 0) rc = purge_set_build(&p.set, request->path, err);
    if (rc == 0) rc = collect_pieces(&p, err);
    if (rc == 0) rc = losses_find(&p.losses, err);
    if (rc == 0 && !is_dry_run) rc = purge_erase(fs, &p.set, &request->listener, out, err);
    if (rc == 0) rc = holders_report(&p.set, &p.pieces, request, &out->holders, err);
    if (rc == 0) rc = losses_report(&p.losses, err);
    if (rc == 0) rc = inspect_count_set_aside(system_store(fs_rows(fs)->db), &out->set_aside, err);
    out->open_deleted = p.set.open_pathless.len;
    undo_ops_end(fs);
    losses_free(&p.losses);
    purge_set_free(&p.set);
    id_map_free(&p.pieces);
    buf_free(&p.walk.path);
    return rc < 0 ? vv_wrap(err, "purge /%s", request->path) : 0;
}
