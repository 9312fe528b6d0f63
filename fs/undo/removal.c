#include "fs/undo/removal.h"

#include "fs/core/rows.h"

struct run {
    const struct removal *removal;
    struct plan *plan;
    bool has_left_some;
};

struct emptying {
    struct run *run;
    uint64_t dir;
};

static int remove_tree(struct run *run, uint64_t dir, const struct fs_attr *inode, vv_error *err);

static int remove_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    const struct emptying *const e = context;
    struct walk *const walk = e->run->removal->walk;
    if (walk_down(walk, entry->name, err) < 0) return vv_error_code(err);
    struct fs_attr inode;
    int rc = walk_look_up(walk, (struct fs_name){e->dir, entry->name}, &inode, err);
    if (rc > 0) rc = remove_tree(e->run, e->dir, &inode, err);
    walk_up(walk);
    return rc;
}

static int empty_directory(struct run *run, uint64_t dir, vv_error *err) {
    return rows_walk_entries(fs_rows(run->removal->walk->fs), fs_live(dir), remove_entry,
                             &(struct emptying){run, dir}, err);
}

static int remove_tree(struct run *run, uint64_t dir, const struct fs_attr *inode, vv_error *err) {
    const struct removal *const r = run->removal;
    if (r->visit(r->context, inode, err) < 0 ||
        (S_ISDIR(inode->mode) && empty_directory(run, inode->id, err) < 0))
        return vv_error_code(err);
    if (r->is_dry_run) return 0;
    const struct step step = {.kind = STEP_REMOVE,
                              .path = walk_path(r->walk),
                              .type = inode->mode & S_IFMT,
                              .dir = dir,
                              .expected = {.attr = *inode, .is_forced = true}};
    if (plan_add(run->plan, &step, err) < 0) return vv_error_code(err);
    /* A step that waits gives other programs time to refill its directory. */
    return r->delegate.offer ? 0 : plan_flush(run->plan, err);
}

/* The kernel lets go of the inode only later, and until then it would pass for an open file. */
static int conclude(void *context, const struct step *step, vv_error *err) {
    (void)err;
    struct run *const run = context;
    if (step->outcome == 0)
        fs_forget(run->removal->walk->fs, step->expected.attr.id);
    else
        run->has_left_some = true;
    return 0;
}

int removal_run(const struct removal *removal, uint64_t dir, const struct fs_attr *inode,
                vv_error *err) {
    struct run run = {.removal = removal};
    const struct plan_options options = {.fs = removal->walk->fs,
                                         .delegate = removal->delegate,
                                         .listener = removal->walk->listener,
                                         .conclude = conclude,
                                         .context = &run};
    if (plan_open(&options, &run.plan, err) < 0) return vv_error_code(err);
    int rc = dir ? remove_tree(&run, dir, inode, err) : empty_directory(&run, inode->id, err);
    if (rc >= 0) rc = plan_flush(run.plan, err);
    plan_close(run.plan);
    return rc < 0 ? rc : !run.has_left_some;
}
