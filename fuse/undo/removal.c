#include "fuse/undo/removal.h"

#include "fuse/fs/rows.h"

struct emptying {
    const struct removal *removal;
    uint64_t dir;
    int outcome; /* The worst so far. */
};

static int remove_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    struct emptying *const e = context;
    struct walk *const walk = e->removal->walk;
    const struct fs_name name = {e->dir, entry->name};
    if (walk_down(walk, entry->name, err) < 0) return vv_error_code(err);
    struct fs_attr inode;
    int rc = walk_look_up(walk, name, &inode, err);
    if (rc > 0) rc = removal_run(e->removal, name, &inode, err);
    e->outcome = VV_MAX(e->outcome, rc);
    walk_up(walk);
    return rc;
}

int removal_empty(const struct removal *r, uint64_t dir, vv_error *err) {
    struct emptying e = {r, dir, REMOVAL_DONE};
    const int rc = rows_walk_entries(fs_rows(r->walk->fs), fs_live(dir), remove_entry, &e, err);
    return rc < 0 ? rc : e.outcome;
}

static int remove_name(const struct walk *w, struct fs_name name, const struct fs_attr *inode,
                       vv_error *err) {
    const int rc = S_ISDIR(inode->mode) ? fs_rmdir(w->fs, name) : fs_unlink(w->fs, name);
    if (rc == 0) walk_note_name(w, name, inode->id);
    if (rc == 0 || rc == -ENOENT || rc == -ESTALE) return REMOVAL_DONE;
    return walk_is_race(rc) ? REMOVAL_RACED : walk_fail(w, rc, err);
}

int removal_run(const struct removal *r, struct fs_name name, const struct fs_attr *inode,
                vv_error *err) {
    int rc = r->approve(r->context, inode, err);
    if (rc <= 0) return rc < 0 ? rc : REMOVAL_SPARED;
    rc = S_ISDIR(inode->mode) ? removal_empty(r, inode->id, err) : REMOVAL_DONE;
    if (rc == REMOVAL_DONE && !r->is_dry_run) rc = remove_name(r->walk, name, inode, err);
    return rc;
}
