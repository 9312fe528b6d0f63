#include "fs/core/fault.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/env/mount_table.h"
#include "base/log.h"
#include "base/thread.h"
#include "fs/core/fs_state.h"

#define QUIET_NS (60 * VV_NS_PER_S)

enum {
    MAX_PATH_SHOWN = 448 /* Leaves room in a log line for the cause. */
};

static bool is_unreported(struct recent_faults *recent, struct fs_ref file, int code) {
    const int64_t now = thread_now_ns();
    pthread_mutex_lock(&recent->mu);
    struct recent_fault *slot = &recent->slots[file.id % RECENT_FAULTS];
    const bool is_new = slot->file.id != file.id || slot->file.as_of != file.as_of ||
                        slot->code != code || now >= slot->quiet_until_ns;
    if (is_new) *slot = (struct recent_fault){file, code, now + QUIET_NS};
    pthread_mutex_unlock(&recent->mu);
    return is_new;
}

/* Builds the path from the end of `space`, as far up as it fits and can be read. Takes no lock. */
static const char *path_of(const struct rows *rows, struct fs_ref file,
                           char space[static MAX_PATH_SHOWN]) {
    if (file.id == FS_ROOT_ID) return "/";
    const size_t ellipsis = strlen("...");
    char *start = space + MAX_PATH_SHOWN - 1;
    *start = '\0';
    while (file.id != FS_ROOT_ID) {
        char name[FS_MAX_NAME + 1];
        vv_error ignored;
        const bool found = rows_get_link(rows, file, &file.id, name, &ignored) > 0;
        const size_t len = found ? strlen(name) : 0;
        if (!found || ellipsis + 1 + len > (size_t)(start - space))
            return memset(start - ellipsis, '.', ellipsis);
        start -= len;
        memcpy(start, name, len);
        *--start = '/';
    }
    return start;
}

void fault_set_mount_point(struct fs *fs, const char *dir) {
    struct recent_faults *const faults = &fs_main_tree(fs)->faults;
    pthread_mutex_lock(&faults->mu);
    (void)snprintf(faults->mount_point, sizeof faults->mount_point, "%s",
                   strlen(dir) < sizeof faults->mount_point ? dir : "");
    pthread_mutex_unlock(&faults->mu);
}

struct tree_root {
    char text[FAULT_MOUNT_POINT_SIZE + sizeof "/" MOUNT_BRANCHES_DIR "/" + FS_MAX_BRANCH_NAME];
};

/* Empty while it is not known. */
static struct tree_root root_of(struct fs *fs) {
    struct recent_faults *const faults = &fs_main_tree(fs)->faults;
    struct tree_root root;
    pthread_mutex_lock(&faults->mu);
    const bool is_below = *faults->mount_point && fs->branch.name;
    (void)snprintf(root.text, sizeof root.text, "%s%s%s", faults->mount_point,
                   is_below ? "/" MOUNT_BRANCHES_DIR "/" : "", is_below ? fs->branch.name : "");
    pthread_mutex_unlock(&faults->mu);
    return root;
}

static bool is_of_deleted_branch(const struct fs *fs, int code) {
    const enum tree_state state = fs->state;
    if (state == TREE_IS_DELETED) return true;
    if (code != -ENOENT || !fs->branch.name) return false;
    /* A follower is not told of a deletion. */
    return state == TREE_IS_BEING_DELETED ||
           (fs->is_follower && !varve_table_schema_at(fs->rows.table, VARVE_PRESENT));
}

int fs_fault(struct fs *fs, struct fs_ref file, const vv_error *err) {
    if (is_of_deleted_branch(fs, err->code)) return -ESTALE;
    if (err->code == -ERANGE && file.as_of != VARVE_PRESENT) return -ESTALE;
    if (err->code == -ENODATA && file.as_of != VARVE_PRESENT) return -ENODATA;
    const bool is_shortage = fs_is_unwritable(err->code) || err->code == -ENOMEM;
    /* A shortage strikes every file alike, so one line stands for all. */
    if (is_unreported(&fs->faults, is_shortage ? fs_live(0) : file, err->code)) {
        char when[sizeof " as of @-9223372036.854775807"] = "";
        if (file.as_of != VARVE_PRESENT)
            (void)snprintf(when, sizeof when, " as of @%" PRId64 ".%09" PRIu64,
                           file.as_of / VV_NS_PER_S, (uint64_t)file.as_of % VV_NS_PER_S);
        char space[MAX_PATH_SHOWN];
        const char *const path = path_of(&fs->rows, file, space);
        const char *const branch = fs->branch.name;
        vv_log(VV_LOG_ERROR, "%s%s (inode %" PRIu64 "%s%s%s): %s",
               *path == '/' ? root_of(fs).text : "", path, file.id, branch ? " in branch " : "",
               branch ? branch : "", when, err->msg);
    }
    return is_shortage ? err->code : -EIO;
}

int fault_inconsistent(struct fs *fs, struct fs_ref file, const char *what) {
    vv_error err;
    vv_error_set(&err, -EBADMSG, "%s", what);
    return fs_fault(fs, file, &err);
}
