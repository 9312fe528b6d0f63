#include "fs/undo/obstacles.h"

#include <unistd.h>

#include "fs/core/inode.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"

enum {
    CLOSING_POLLS = 25,
    CLOSING_POLL_US = 10 * 1000,
};

struct search {
    const struct rows *rows;
    uint64_t top;
};

static int is_below_top(void *context, struct fs_name name, vv_error *err) {
    const struct search *const s = context;
    return links_lead_to(s->rows, fs_live(s->top), name.dir, err);
}

static int has_writer_below(struct fs *fs, uint64_t top, vv_error *err) {
    struct search search = {fs_rows(fs), top};
    inode_ids ids = {0};
    int rc = inode_list_referenced(fs, &ids) ? 0 : vv_fail_memory(err);
    for (size_t i = 0; rc == 0 && i < ids.len; i++)
        if (fs_keeps_history(ids.at[i]) && fs_has_writers(fs, ids.at[i]))
            rc = links_list(search.rows, fs_live(ids.at[i]), is_below_top, &search, err);
    VEC_FREE(&ids);
    return rc;
}

int obstacles_may_exist(const struct obstacles *o, const char *path, const struct fs_attr *top,
                        vv_error *err) {
    for (size_t i = 0; i < o->mount_point_count; i++)
        if (fs_path_is_within(o->mount_points[i], path)) return 1;
    return S_ISDIR(top->mode) ? has_writer_below(o->fs, top->id, err)
                              : fs_has_writers(o->fs, top->id);
}

static int compare_paths(const void *path, const void *item) {
    return strcmp(path, *(const char *const *)item);
}

static const char *path_in_the_way(const struct step *step) {
    return step->kind == STEP_MOVE ? step->old_path : step->path;
}

static int add(struct obstacles *o, enum obstacle_kind kind, const struct step *step,
               vv_error *err) {
    if (++o->counts[kind] > OBSTACLES_MAX_NAMED) return 0;
    const struct obstacle found = {kind, step->expected.attr.id, strdup(path_in_the_way(step))};
    if (found.path && VEC_PUSH(&o->named, found)) return 0;
    free(found.path);
    return vv_fail_memory(err);
}

int obstacles_check(struct obstacles *o, const struct step *step, vv_error *err) {
    if (!step_unlinks(step) && step->kind != STEP_MOVE) return 0;
    if (o->mount_point_count > 0 &&
        bsearch(path_in_the_way(step), o->mount_points, o->mount_point_count,
                sizeof *o->mount_points, compare_paths))
        return add(o, OBSTACLE_MOUNT_POINT, step, err);
    return step_unlinks(step) && fs_has_writers(o->fs, step->expected.attr.id)
               ? add(o, OBSTACLE_WRITER, step, err)
               : 0;
}

bool obstacles_await_closing(const struct obstacles *o) {
    unsigned polls = 0;
    for (size_t i = 0; i < o->named.len; i++) {
        for (; fs_has_writers(o->fs, o->named.at[i].id); usleep(CLOSING_POLL_US))
            if (++polls > CLOSING_POLLS) return false;
    }
    return true;
}

void obstacles_await_readers(struct fs *fs, uint64_t id) {
    for (unsigned polls = 0; polls < CLOSING_POLLS && undo_ops_is_open(fs, id); polls++)
        usleep(CLOSING_POLL_US);
}

int obstacles_refuse(const struct obstacles *o, bool is_forced, vv_error *err) {
    if (o->counts[OBSTACLE_MOUNT_POINT] > 0)
        return vv_fail(err, -EBUSY,
                       "it would remove a mount point, so nothing has changed; unmount or exclude "
                       "that");
    if (o->counts[OBSTACLE_WRITER] == 0 || is_forced) return 0;
    return vv_fail(err, -ETXTBSY,
                   "it would replace or remove what is open for writing, so nothing has changed; "
                   "stop the programs, or add --force");
}

void obstacles_clear(struct obstacles *o) {
    for (size_t i = 0; i < o->named.len; i++) free(o->named.at[i].path);
    VEC_FREE(&o->named);
    memset(o->counts, 0, sizeof o->counts);
}
