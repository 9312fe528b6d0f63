/* Making, removing and renaming names. */
#include "fs/core/names.h"

#include "fs/core/branch_scratch.h"
#include "fs/core/change.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"
#include "fs/core/xattrs.h"
#include "table/system_tables.h"

static int check_new(const struct fs_new *what) {
    if (what->open && !S_ISREG(what->mode)) return -EINVAL;
    switch (what->mode & S_IFMT) {
    case S_IFLNK:
        if (!what->target || !*what->target) return -ENOENT;
        return strlen(what->target) > FS_MAX_TARGET ? -ENAMETOOLONG : 0;
    case S_IFREG:
    case S_IFDIR:
    case S_IFCHR:
    case S_IFBLK:
    case S_IFIFO:
    case S_IFSOCK:
        return 0;
    default:
        return -EINVAL;
    }
}

static struct fs_attr first_attr(uint64_t id, const struct fs_new *what, const struct fs_attr *dir,
                                 struct timespec now) {
    struct fs_attr attr = {.id = id,
                           .mode = what->mode & (S_IFMT | ALLPERMS),
                           .nlink = S_ISDIR(what->mode) ? 2 : 1,
                           .uid = what->uid,
                           .gid = what->gid,
                           .atime = now,
                           .mtime = now,
                           .ctime = now,
                           .btime = now};
    if (S_ISCHR(what->mode) || S_ISBLK(what->mode)) attr.rdev = what->rdev;
    if (S_ISLNK(what->mode)) attr.size = strlen(what->target);
    if (dir->mode & S_ISGID) {
        attr.gid = dir->gid;
        if (S_ISDIR(what->mode)) attr.mode |= S_ISGID;
    }
    return attr;
}

/* The inode has no attributes yet. Locking it keeps the lock order, because its id is newer than
 * those that the caller holds. */
static int lock_new(struct fs *fs, const struct inode *dir, struct inode **out) {
    uint64_t id;
    vv_error err;
    const bool keeps_history = fs_holds_history(&dir->attr);
    if (fs_tree_take_id(fs, &id, &err) < 0 ||
        (!keeps_history && branch_scratch_ensure(fs, &err) < 0))
        return fs_fault(fs, fs_live(dir->id), &err);
    return inode_lock_new(fs, keeps_history ? id : id | FS_NO_HISTORY_BIT, out);
}

/* A NULL name makes a tmpfile. After a failure, the change has been abandoned. */
static int add_new(struct change *c, struct inode *dir, const char *name, const struct fs_new *what,
                   struct inode *inode) {
    if (name) change_edit_entries(c, dir);
    struct fs_attr *const attr = change_edit(c, inode);
    *attr = first_attr(inode->id, what, &dir->attr, c->now);
    const int rc = xattrs_inherit(c, &dir->attr, what->umask, attr);
    if (rc < 0) {
        change_abandon(c);
        return rc;
    }
    if (name)
        change_add_name(c, dir, name, inode);
    else
        change_add_tmpfile(c, dir, inode);
    if (S_ISLNK(what->mode)) rows_put_target(&c->fs->rows, c->batch, inode->id, what->target);
    return 0;
}

static int commit_new(struct fs *fs, struct inode *dir, const char *name, const struct fs_new *what,
                      struct inode *inode) {
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc == 0) rc = add_new(&c, dir, name, what, inode);
    if (rc < 0) return rc;
    if (!S_ISREG(what->mode)) return change_commit(&c);

    inode->opens = what->open;
    rc = change_commit_resized(&c, inode);
    if (rc < 0) inode->opens = 0;
    if (inode->opens) inode_ref(fs, inode);
    return rc;
}

static int create_locked(struct fs *fs, struct inode *dir, const char *name,
                         const struct fs_new *what, struct fs_attr *out) {
    struct inode *inode = NULL;
    int rc = S_ISDIR(what->mode) ? directory_check_subdirectory(&dir->attr) : 0;
    if (rc == 0) rc = quotas_check_entry(fs, dir, NULL, NULL);
    if (rc == 0) rc = lock_new(fs, dir, &inode);
    if (!inode) return rc;
    rc = commit_new(fs, dir, name, what, inode);
    if (rc == 0) *out = inode->attr;
    inode_unlock(fs, inode);
    return rc;
}

int fs_create(struct fs *fs, struct fs_name name, const struct fs_new *what, struct fs_attr *out) {
    struct inode_set held;
    int rc = check_new(what);
    if (rc == 0) rc = quotas_admit(fs, name.dir, GROWS_CONTENT);
    if (rc == 0) rc = directory_lock_free_name(fs, name, 0, &held);
    if (rc < 0) return rc;
    rc = create_locked(fs, inode_set_find(&held, name.dir), name.name, what, out);
    inode_set_unlock(fs, &held);
    return rc;
}

int fs_create_tmpfile(struct fs *fs, uint64_t dir, const struct fs_new *what, struct fs_attr *out) {
    if (!S_ISREG(what->mode)) return -EINVAL;
    vv_error err;
    if (system_add_feature(fs->rows.db, FEATURE_TMPFILES, &err) < 0)
        return fs_fault(fs, fs_live(dir), &err);
    struct inode *parent;
    int rc = quotas_admit(fs, dir, GROWS_CONTENT);
    if (rc >= 0) rc = inode_lock(fs, dir, &parent);
    if (rc < 0) return rc;
    rc = directory_check_usable(parent);
    if (rc == 0) rc = create_locked(fs, parent, NULL, what, out);
    inode_unlock(fs, parent);
    return rc;
}

static int link_locked(struct fs *fs, struct inode *dir, const char *name, struct inode *inode) {
    struct fs_attr linked = inode->attr;
    if (inode->tmpfile_dir) linked.nlink = 1; /* The one kind of orphan that may get a name. */
    struct change c;
    int rc = directory_check_link(&dir->attr, &linked);
    if (rc == 0) rc = quotas_check_entry(fs, dir, inode, NULL);
    /* Its close has left that to us. */
    if (rc == 0 && inode->tmpfile_dir && inode->opens == 0) rc = change_save(fs, inode);
    if (rc >= 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    if (inode->tmpfile_dir) {
        rows_adopt_orphan(&fs->rows, c.batch, inode->id);
        rows_unindex_tmpfile(&fs->rows, c.batch, inode->id, inode->tmpfile_dir);
    }
    change_edit(&c, inode)->nlink++;
    change_add_name(&c, dir, name, inode);
    return change_commit(&c);
}

int fs_link(struct fs *fs, uint64_t id, struct fs_name name, struct fs_attr *out) {
    struct inode_set held;
    int rc = quotas_admit(fs, name.dir, GROWS_METADATA);
    if (rc == 0) rc = directory_lock_free_name(fs, name, id, &held);
    if (rc < 0) return rc;
    struct inode *inode = inode_set_find(&held, id);
    rc = inode ? link_locked(fs, inode_set_find(&held, name.dir), name.name, inode) : -ESTALE;
    if (rc == 0) *out = inode_shown_attr(inode);
    inode_set_unlock(fs, &held);
    return rc;
}

static int remove_name(struct fs *fs, struct fs_name name, bool expects_directory) {
    struct locked_name locked = {.name = name};
    struct inode_set held;
    int rc = directory_lock_names(fs, &locked, 1, &held);
    if (rc < 0) return rc;
    rc = directory_remove_locked(fs, &locked, expects_directory);
    inode_set_unlock(fs, &held);
    return rc;
}

int fs_unlink(struct fs *fs, struct fs_name name) {
    return remove_name(fs, name, false);
}

int fs_rmdir(struct fs *fs, struct fs_name name) {
    return remove_name(fs, name, true);
}

/* ---- Renaming ---- */

/* Refuses to move a directory into its own subtree. It reads the store, because locking cached
 * inodes would break the lock order. That is sound: parents are never buffered, and move_mu keeps
 * them from changing. */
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

static int check_quotas(struct fs *fs, const struct locked_name *from, const struct locked_name *to,
                        enum fs_rename_mode mode) {
    if (from->dir == to->dir) return 0;
    const int rc = quotas_check_entry(fs, to->dir, from->inode, to->inode);
    if (rc < 0 || mode != FS_RENAME_EXCHANGE) return rc;
    return quotas_check_entry(fs, from->dir, to->inode, from->inode);
}

static int commit_rename(struct fs *fs, const struct locked_name *from,
                         const struct locked_name *to, const struct renaming *what,
                         struct inode *whiteout) {
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc < 0) return rc;

    change_remove_name(&c, from->dir, from->name.name, from->inode);
    if (to->inode) {
        change_remove_name(&c, to->dir, to->name.name, to->inode);
        if (what->mode == FS_RENAME_EXCHANGE)
            change_add_name(&c, from->dir, from->name.name, to->inode);
        else
            change_drop_link(&c, to->inode);
    }
    change_add_name(&c, to->dir, to->name.name, from->inode);
    if (what->touches) change_edit(&c, from->inode)->mtime = c.now;
    if (whiteout) rc = add_new(&c, from->dir, from->name.name, what->whiteout, whiteout);
    return rc < 0 ? rc : change_commit(&c);
}

static int rename_locked(struct fs *fs, const struct locked_name *from,
                         const struct locked_name *to, const struct renaming *what) {
    if (what->id && from->inode && from->inode->id != what->id) return -ECANCELED;
    int rc = check_rename(fs, from, to, what->mode);
    if (rc < 0 || from->inode == to->inode) return rc;
    struct inode *whiteout = NULL;
    if (!what->passes_quotas) rc = check_quotas(fs, from, to, what->mode);
    if (rc == 0 && what->whiteout) rc = quotas_check_entry(fs, from->dir, NULL, NULL);
    if (rc == 0 && what->whiteout) rc = lock_new(fs, from->dir, &whiteout);
    if (rc == 0) rc = commit_rename(fs, from, to, what, whiteout);
    if (whiteout) inode_unlock(fs, whiteout);
    return rc;
}

int names_rename(struct fs *fs, const struct renaming *what) {
    const bool moves = what->from.dir != what->to.dir;
    if (moves) pthread_mutex_lock(&fs->move_mu);
    struct locked_name names[] = {{.name = what->from}, {.name = what->to}};
    struct inode_set held;
    int rc = directory_lock_names(fs, names, VV_COUNT(names), &held);
    if (rc == 0) {
        rc = rename_locked(fs, &names[0], &names[1], what);
        inode_set_unlock(fs, &held);
    }
    if (moves) pthread_mutex_unlock(&fs->move_mu);
    return rc;
}

int fs_rename(struct fs *fs, struct fs_name from, struct fs_name to, enum fs_rename_mode mode) {
    int rc = quotas_admit(fs, to.dir, GROWS_METADATA);
    if (rc == 0 && mode == FS_RENAME_EXCHANGE) rc = quotas_admit(fs, from.dir, GROWS_METADATA);
    if (rc < 0) return rc;
    return names_rename(fs, &(struct renaming){.from = from, .to = to, .mode = mode});
}

int fs_rename_with_whiteout(struct fs *fs, struct fs_name from, struct fs_name to,
                            enum fs_rename_mode mode, uint32_t uid, uint32_t gid) {
    const struct fs_new whiteout = {.mode = S_IFCHR, .uid = uid, .gid = gid};
    int rc = mode == FS_RENAME_EXCHANGE ? -EINVAL : quotas_admit(fs, to.dir, GROWS_METADATA);
    if (rc == 0) rc = quotas_admit(fs, from.dir, GROWS_METADATA);
    if (rc < 0) return rc;
    return names_rename(
        fs, &(struct renaming){.from = from, .to = to, .mode = mode, .whiteout = &whiteout});
}
