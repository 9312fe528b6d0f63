/* Making and removing names. */
#include "fs/core/change.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"
#include "fs/core/xattrs.h"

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
                           .ctime = now};
    if (S_ISCHR(what->mode) || S_ISBLK(what->mode)) attr.rdev = what->rdev;
    if (S_ISLNK(what->mode)) attr.size = strlen(what->target);
    if (dir->mode & S_ISGID) {
        attr.gid = dir->gid;
        if (S_ISDIR(what->mode)) attr.mode |= S_ISGID;
    }
    return attr;
}

static int commit_new(struct fs *fs, struct inode *dir, const char *name, const struct fs_new *what,
                      struct inode *inode) {
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    change_edit_entries(&c, dir);
    struct fs_attr *const attr = change_edit(&c, inode);
    *attr = first_attr(inode->id, what, &dir->attr, c.now);
    rc = xattrs_inherit(&c, &dir->attr, what->umask, attr);
    if (rc < 0) {
        change_abandon(&c);
        return rc;
    }
    change_add_name(&c, dir, name, inode);
    if (S_ISLNK(what->mode)) rows_put_target(&fs->rows, c.batch, inode->id, what->target);
    if (!S_ISREG(what->mode)) return change_commit(&c);

    inode->opens = what->open;
    rc = change_commit_resized(&c, inode);
    if (rc < 0) inode->opens = 0;
    if (inode->opens) inode_ref(fs, inode);
    return rc;
}

static int create_locked(struct fs *fs, struct inode *dir, const char *name,
                         const struct fs_new *what, struct fs_attr *out) {
    int rc = S_ISDIR(what->mode) ? directory_check_subdirectory(&dir->attr) : 0;
    if (rc < 0) return rc;
    uint64_t id;
    vv_error err;
    if (ids_take(&fs->ids, &fs->rows, &id, &err) < 0) return fs_fault(fs, fs_live(dir->id), &err);
    if (!fs_holds_history(&dir->attr)) id |= FS_NO_HISTORY_BIT;

    struct inode *inode;
    rc = inode_lock_new(fs, id, &inode); /* In order: the id is newer than the directory's. */
    if (rc < 0) return rc;
    rc = commit_new(fs, dir, name, what, inode);
    if (rc == 0) *out = inode->attr;
    inode_unlock(fs, inode);
    return rc;
}

int fs_create(struct fs *fs, struct fs_name name, const struct fs_new *what, struct fs_attr *out) {
    struct inode_set held;
    int rc = check_new(what);
    if (rc == 0) rc = directory_lock_free_name(fs, name, 0, &held);
    if (rc < 0) return rc;
    rc = create_locked(fs, inode_set_find(&held, name.dir), name.name, what, out);
    inode_set_unlock(fs, &held);
    return rc;
}

static int link_locked(struct fs *fs, struct inode *dir, const char *name, struct inode *inode) {
    struct change c;
    int rc = directory_check_link(&dir->attr, &inode->attr);
    if (rc == 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    change_edit(&c, inode)->nlink++;
    change_add_name(&c, dir, name, inode);
    return change_commit(&c);
}

int fs_link(struct fs *fs, uint64_t id, struct fs_name name, struct fs_attr *out) {
    struct inode_set held;
    int rc = directory_lock_free_name(fs, name, id, &held);
    if (rc < 0) return rc;
    struct inode *inode = inode_set_find(&held, id);
    rc = inode ? link_locked(fs, inode_set_find(&held, name.dir), name.name, inode) : -ESTALE;
    if (rc == 0) *out = inode_shown_attr(inode);
    inode_set_unlock(fs, &held);
    return rc;
}

int directory_remove_locked(struct fs *fs, const struct locked_name *name, bool expects_directory) {
    if (!name->inode) return -ENOENT;
    struct change c;
    int rc = directory_check_removal(&name->inode->attr, expects_directory);
    if (rc == 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    change_remove_name(&c, name->dir, name->name.name, name->inode);
    change_drop_link(&c, name->inode);
    return change_commit(&c);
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
