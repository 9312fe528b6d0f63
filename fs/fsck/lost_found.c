/* lost+found: where a repair puts an inode that has no name, or may not keep the one it has. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "fs/core/actor.h"
#include "fs/core/xattrs.h"
#include "fs/fsck/tree_repair.h"
#include "fs/history/links.h"

#define LOST_FOUND "lost+found"
#define WITHOUT_HISTORY "no-history" /* Within it, since no inode can move between the tables. */

enum {
    CELLS_PER_BATCH = 256
};

/* It is taken once the batch is committed. */
static int take_id(struct repair_state *m, uint64_t *id, vv_error *err) {
    if (rows_get_id_limit(m->main_rows, id, err) < 0) return vv_error_code(err);
    if (*id >= ROWS_ID_END) return vv_fail(err, -ENOSPC, "every inode id has been used");
    rows_put_id_limit(m->main_rows, m->batch, *id + 1);
    return 0;
}

static int make_directory(struct repair_state *m, const struct fs_attr *parent, const char *name,
                          bool holds_history, struct fs_attr *out, vv_error *err) {
    *out = (struct fs_attr){.mode = S_IFDIR | S_IRWXU,
                            .nlink = 2,
                            .uid = parent->uid,
                            .gid = parent->gid,
                            .parent = parent->id};
    if (take_id(m, &out->id, err) < 0) return vv_error_code(err);
    clock_gettime(CLOCK_REALTIME, &out->ctime);
    out->atime = out->mtime = out->ctime;
    if (!holds_history) {
        rows_put_xattr(m->rows, m->batch, out->id, FS_HISTORY_NAME,
                       slice_of_string(FS_HISTORY_OFF));
        xattrs_count_in(out, FS_HISTORY_NAME);
    }
    rows_put_attr(m->rows, m->batch, out);
    rows_put_name(m->rows, m->batch, (struct fs_name){parent->id, name}, out);
    return repair_commit(m, err);
}

/* A user's file may be in the way of any name, so later attempts put a number in front. */
static void numbered_name(char out[static FS_MAX_NAME + 1], unsigned attempt, const char *wanted) {
    const int used = attempt ? snprintf(out, FS_MAX_NAME + 1, "%u.", attempt) : 0;
    const size_t len = VV_MIN(strlen(wanted), (size_t)(FS_MAX_NAME - used));
    memcpy(out + used, wanted, len);
    out[(size_t)used + len] = '\0';
}

/* Replaces *dir by the directory of that name in it. */
static int enter(struct repair_state *m, struct fs_attr *dir, const char *wanted,
                 bool holds_history, vv_error *err) {
    const struct fs_attr parent = *dir;
    for (unsigned attempt = 0;; attempt++) {
        char name[FS_MAX_NAME + 1];
        uint64_t id = 0;
        numbered_name(name, attempt, wanted);
        int found = rows_get_entry(m->rows, fs_live(parent.id), name, &id, err);
        if (found == 0) return make_directory(m, &parent, name, holds_history, dir, err);
        if (found > 0) found = rows_get_attr(m->rows, fs_live(id), dir, err);
        if (found < 0) return found;
        if (found && S_ISDIR(dir->mode) && fs_holds_history(dir) == holds_history) return 0;
    }
}

static int find_directory(struct repair_state *m, uint64_t id, struct fs_attr *dir, vv_error *err) {
    if (rows_get_attr(m->rows, fs_live(FS_ROOT_ID), dir, err) < 0 ||
        enter(m, dir, LOST_FOUND, true, err) < 0)
        return vv_error_code(err);
    return fs_keeps_history(id) ? 0 : enter(m, dir, WITHOUT_HISTORY, false, err);
}

struct move {
    struct repair_state *repair;
    uint64_t id;
    struct link_name target;
    bool is_there;
    char old_name[FS_MAX_NAME + 1];
};

static int drop_name(void *context, struct fs_name name, vv_error *err) {
    (void)err;
    struct move *move = context;
    const bool stays = name.dir == move->target.dir && !move->is_there;
    move->is_there |= stays;
    numbered_name(stays ? move->target.name : move->old_name, 0, name.name);
    if (!stays) rows_delete_name(move->repair->rows, move->repair->batch, name, move->id);
    return 0;
}

static int choose_name(struct move *move, vv_error *err) {
    char wanted[sizeof "18446744073709551615-" + FS_MAX_NAME];
    (void)snprintf(wanted, sizeof wanted, "%" PRIu64 "%s%s", move->id, *move->old_name ? "-" : "",
                   move->old_name);
    int is_taken = 1;
    for (unsigned attempt = 0; is_taken > 0; attempt++) {
        numbered_name(move->target.name, attempt, wanted);
        is_taken = rows_get_entry(move->repair->rows, fs_live(move->target.dir), move->target.name,
                                  &(uint64_t){0}, err);
    }
    return is_taken;
}

/* Moves the inode to lost+found, under its id followed by one of the names of `namesake`. */
static int target(struct repair_state *m, struct fs_attr *attr, uint64_t namesake, const char *why,
                  vv_error *err) {
    struct fs_attr dir = {0};
    if (find_directory(m, attr->id, &dir, err) < 0) return vv_error_code(err);
    struct move move = {.repair = m, .id = attr->id, .target.dir = dir.id};
    if (rows_get_link(m->rows, fs_live(namesake), &(uint64_t){0}, move.old_name, err) < 0 ||
        links_list(m->rows, fs_live(move.id), drop_name, &move, err) < 0 ||
        (!move.is_there && choose_name(&move, err) < 0))
        return vv_error_code(err);
    if (S_ISDIR(attr->mode))
        attr->parent = dir.id;
    else
        attr->nlink = 1;
    /* What is left of a program must not run with its owner's rights. */
    if (S_ISREG(attr->mode)) attr->mode &= ~(uint32_t)(S_ISUID | S_ISGID);
    attr->actor = ACTOR_UNKNOWN;
    rows_adopt_orphan(m->rows, m->batch, attr->id);
    rows_put_name(m->rows, m->batch, link_name_of(&move.target), attr);
    rows_put_attr(m->rows, m->batch, attr);
    if (repair_commit(m, err) < 0) return vv_error_code(err);
    const struct problem problem = {
        FSCK_MOVED, attr->id, {varve_last_commit(m->rows->db), VARVE_FOREVER}, NULL, why};
    return report_name_problem(m->report, &problem, link_name_of(&move.target),
                               "what is left of it is in " LOST_FOUND, err);
}

int lost_found_take(struct repair_state *m, struct fs_attr *attr, vv_error *err) {
    return target(m, attr, attr->id, "it cannot stay where it was", err);
}

static int copy_data(struct repair_state *m, uint64_t from, uint64_t to, vv_error *err) {
    struct rows_key key;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(m->rows, fs_live(from), FAMILY_DATA, &scan, err);
    for (size_t cells = 1; rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0; cells++) {
        cell.column.row = rows_id_key(&key, to);
        rows_put_copy(m->batch, rows_table_of(m->rows, to), &cell.column, &cell);
        if (cells % CELLS_PER_BATCH == 0) rc = repair_commit(m, err);
    }
    varve_scan_close(scan);
    return rc < 0 ? rc : repair_commit(m, err);
}

int lost_found_copy(struct repair_state *m, const struct inode_summary *file, vv_error *err) {
    struct fs_attr copy = file->attr;
    if (take_id(m, &copy.id, err) < 0) return vv_error_code(err);
    copy.id |= file->id & FS_NO_HISTORY_BIT;
    copy.mode = S_IFREG | S_IRUSR | S_IWUSR;
    copy.size = VV_MAX(copy.size, file->data_end);
    copy.pages = file->counts[COUNT_PAGES];
    copy.xattr_list_bytes = copy.known_xattrs = 0;
    if (copy_data(m, file->id, copy.id, err) < 0) return vv_error_code(err);
    return target(m, &copy, file->id, "a file has chunks that can no longer be read", err);
}
