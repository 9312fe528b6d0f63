#include "fs/core/change.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"

/* Reads the store and not the cache, whose locks would come out of order. Parents are never
 * gathered, and move_mu keeps them still. */
static int check_outside(struct fs *fs, uint64_t dir, uint64_t subtree) {
    for (int depth = 0; depth < ROWS_MAX_CLIMB; depth++) {
        if (dir == subtree) return -EINVAL;
        if (dir == FS_ROOT_ID) return 0;
        struct fs_attr attr;
        vv_error err;
        const int found = rows_get_attr(&fs->rows, fs_live(dir), &attr, &err);
        if (found < 0) return fs_fault(fs, fs_live(dir), &err);
        if (found == 0) break;
        dir = attr.parent;
    }
    return fault_inconsistent(fs, fs_live(dir), "its parents do not lead to the root");
}

/* Whether what `from` names can go where `to` is. */
static int check_move(struct fs *fs, const struct locked_name *from, const struct locked_name *to) {
    if (from->dir == to->dir || !S_ISDIR(from->inode->attr.mode)) return 0;
    const int rc = check_outside(fs, to->dir->id, from->inode->id);
    if (rc < 0 || (to->inode && S_ISDIR(to->inode->attr.mode))) return rc;
    return directory_check_subdirectory(&to->dir->attr);
}

static int check_rename(struct fs *fs, const struct locked_name *from, const struct locked_name *to,
                        enum fs_rename_mode mode) {
    if (!from->inode || (mode == FS_RENAME_EXCHANGE && !to->inode)) return -ENOENT;
    if (fs_holds_history(&from->dir->attr) != fs_holds_history(&to->dir->attr)) return -EXDEV;
    if (mode == FS_RENAME_NOREPLACE && to->inode) return -EEXIST;
    if (from->inode == to->inode) return 0;
    const int rc = check_move(fs, from, to);
    if (rc < 0 || !to->inode) return rc;
    if (mode == FS_RENAME_EXCHANGE) return check_move(fs, to, from);
    return directory_check_removal(&to->inode->attr, S_ISDIR(from->inode->attr.mode));
}

static int rename_locked(struct fs *fs, const struct locked_name *from,
                         const struct locked_name *to, enum fs_rename_mode mode) {
    int rc = check_rename(fs, from, to, mode);
    if (rc < 0 || from->inode == to->inode) return rc;
    struct change c;
    rc = change_begin(fs, &c);
    if (rc < 0) return rc;

    change_remove_name(&c, from->dir, from->name.name, from->inode);
    if (to->inode) {
        change_remove_name(&c, to->dir, to->name.name, to->inode);
        if (mode == FS_RENAME_EXCHANGE)
            change_add_name(&c, from->dir, from->name.name, to->inode);
        else
            change_drop_link(&c, to->inode);
    }
    change_add_name(&c, to->dir, to->name.name, from->inode);
    return change_commit(&c);
}

int fs_rename(struct fs *fs, struct fs_name from, struct fs_name to, enum fs_rename_mode mode) {
    const bool moves = from.dir != to.dir;
    if (moves) pthread_mutex_lock(&fs->move_mu);
    struct locked_name names[] = {{.name = from}, {.name = to}};
    struct inode_set held;
    int rc = directory_lock_names(fs, names, VV_COUNT(names), &held);
    if (rc == 0) {
        rc = rename_locked(fs, &names[0], &names[1], mode);
        inode_set_unlock(fs, &held);
    }
    if (moves) pthread_mutex_unlock(&fs->move_mu);
    return rc;
}
