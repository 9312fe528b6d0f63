#include "fs/core/directory.h"

#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"

static const char *const reserved_names[] = {FS_SNAPSHOTS_NAME, ".versions", ".tables"};

static int check_name(const char *name) {
    if (strlen(name) > FS_MAX_NAME) return -ENAMETOOLONG;
    return fs_name_is_valid(name) ? 0 : -EINVAL;
}

bool fs_name_is_reserved(const char *name) {
    for (size_t i = 0; i < VV_COUNT(reserved_names); i++)
        if (strcmp(name, reserved_names[i]) == 0) return true;
    return false;
}

static int check_changeable(struct fs_name name) {
    return name.dir == FS_ROOT_ID && fs_name_is_reserved(name.name) ? -EPERM
                                                                    : check_name(name.name);
}

int directory_check_usable(const struct inode *dir) {
    if (!dir) return -ESTALE;
    if (!S_ISDIR(dir->attr.mode)) return -ENOTDIR;
    return dir->attr.nlink > 0 ? 0 : -ENOENT;
}

static int get_directory(struct fs *fs, struct fs_ref dir, struct fs_attr *out) {
    const int rc = inode_get_attr(fs, dir, out);
    if (rc < 0) return rc;
    return S_ISDIR(out->mode) ? 0 : -ENOTDIR;
}

/* Sets *id to 0 if the name is free. */
static int find_entry(struct fs *fs, struct fs_ref dir, const char *name, uint64_t *id) {
    vv_error err;
    return rows_get_entry(&fs->rows, dir, name, id, &err) < 0 ? fs_fault(fs, dir, &err) : 0;
}

int fs_lookup(struct fs *fs, struct fs_ref dir, const char *name, struct fs_attr *out) {
    int rc = check_name(name);
    if (rc < 0) return rc;
    /* No lock is held, so the inode may be deleted between the two reads. Its entry has then gone
     * too, which a second try sees. An entry that still names the missing inode is damage. */
    for (uint64_t id, missing = 0;; missing = id) {
        rc = find_entry(fs, dir, name, &id);
        if (rc < 0) return rc;
        if (id == 0) break;
        if (id == missing) return fault_inconsistent(fs, dir, "an entry names a missing inode");
        rc = fs_getattr(fs, (struct fs_ref){id, dir.as_of}, out);
        if (rc != -ESTALE) return rc;
    }
    struct fs_attr attr;
    rc = get_directory(fs, dir, &attr);
    return rc < 0 ? rc : -ENOENT;
}

bool fs_list_dots(uint64_t dir, uint64_t parent, uint64_t cookie, fs_entry_visitor *visit,
                  void *context) {
    const struct fs_entry dots[] = {{".", dir, S_IFDIR, FS_COOKIE_DOT},
                                    {"..", parent, S_IFDIR, FS_COOKIE_DOT_DOT}};
    for (size_t i = 0; i < VV_COUNT(dots); i++)
        if (dots[i].cookie > cookie && !visit(context, &dots[i])) return false;
    return true;
}

int fs_list(struct fs *fs, struct fs_ref dir, uint64_t cookie, fs_entry_visitor *visit,
            void *context) {
    struct fs_attr attr;
    const int rc = get_directory(fs, dir, &attr);
    if (rc < 0) return rc;
    if (!fs_list_dots(dir.id, attr.parent, cookie, visit, context)) return 0;

    vv_error err;
    if (attr.size > 0 && rows_list_entries(&fs->rows, dir, cookie, visit, context, &err) < 0)
        return fs_fault(fs, dir, &err);
    return 0;
}

/* Fills `ids` with each name's directory followed by its inode, which is 0 for a free name. */
static int find_ids(struct fs *fs, const struct locked_name *names, size_t count,
                    uint64_t ids[static INODE_SET_MAX]) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        const struct fs_name name = names[i].name;
        ids[2 * i] = name.dir;
        rc = check_changeable(name);
        if (rc == 0) rc = find_entry(fs, fs_live(name.dir), name.name, &ids[2 * i + 1]);
    }
    return rc;
}

void directory_block_names(struct fs *fs, name_filter *filter, const void *context) {
    struct blocked_names *const b = &fs->blocked;
    pthread_mutex_lock(&b->mu);
    b->context = context;
    b->filter = filter;
    pthread_cond_broadcast(&b->unblocked);
    pthread_mutex_unlock(&b->mu);
}

bool directory_is_name_blocked(struct fs *fs, struct fs_name name) {
    struct blocked_names *const b = &fs->blocked;
    if (!b->filter) return false;
    pthread_mutex_lock(&b->mu);
    name_filter *const filter = b->filter;
    const bool is_blocked = filter && filter(b->context, name);
    pthread_mutex_unlock(&b->mu);
    return is_blocked;
}

/* The caller holds no inode's lock, which the purge may need. */
static void await_unblocking(struct blocked_names *b) {
    pthread_mutex_lock(&b->mu);
    while (b->filter) pthread_cond_wait(&b->unblocked, &b->mu);
    pthread_mutex_unlock(&b->mu);
}

static bool is_any_blocked(struct fs *fs, const struct locked_name *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (directory_is_name_blocked(fs, names[i].name)) return true;
    return false;
}

/* Inodes must be locked in order of id, but the ids are known only after a lookup. So look the
 * names up, lock, and look again to see that nothing has changed meanwhile. */
static int lock_ids(struct fs *fs, const struct locked_name *names, size_t count,
                    uint64_t ids[static INODE_SET_MAX], struct inode_set *held) {
    int rc = find_ids(fs, names, count, ids);
    while (rc == 0) {
        uint64_t locked[INODE_SET_MAX];
        memcpy(locked, ids, sizeof locked);
        const int outcome = inode_set_lock(fs, locked, held);
        rc = find_ids(fs, names, count, ids);
        const bool waits = is_any_blocked(fs, names, count);
        if (rc == 0 && !waits && memcmp(locked, ids, sizeof locked) == 0) return outcome;
        inode_set_unlock(fs, held);
        if (waits) await_unblocking(&fs->blocked);
    }
    return rc;
}

static int lock_names(struct fs *fs, struct locked_name *names, size_t count,
                      uint64_t ids[static INODE_SET_MAX], struct inode_set *held) {
    int rc = lock_ids(fs, names, count, ids, held);
    if (rc < 0) return rc;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        names[i].dir = inode_set_find(held, ids[2 * i]);
        names[i].inode = inode_set_find(held, ids[2 * i + 1]);
        rc = directory_check_usable(names[i].dir);
    }
    if (rc < 0) inode_set_unlock(fs, held);
    return rc;
}

int directory_lock_names(struct fs *fs, struct locked_name *names, size_t count,
                         struct inode_set *held) {
    VV_ASSERT(2 * count <= INODE_SET_MAX);
    return lock_names(fs, names, count, (uint64_t[INODE_SET_MAX]){0}, held);
}

int directory_lock_name_with(struct fs *fs, struct locked_name *name, uint64_t other_id,
                             struct inode_set *held) {
    return lock_names(fs, name, 1, (uint64_t[INODE_SET_MAX]){[2] = other_id}, held);
}

int directory_lock_free_name(struct fs *fs, struct fs_name name, uint64_t other_id,
                             struct inode_set *held) {
    int rc = check_changeable(name);
    while (rc == 0) {
        rc = inode_set_lock(fs, (uint64_t[INODE_SET_MAX]){name.dir, other_id}, held);
        if (rc < 0 || !directory_is_name_blocked(fs, name)) break;
        inode_set_unlock(fs, held);
        await_unblocking(&fs->blocked);
    }
    if (rc < 0) return rc;
    uint64_t id = 0;
    rc = directory_check_usable(inode_set_find(held, name.dir));
    if (rc == 0) rc = find_entry(fs, fs_live(name.dir), name.name, &id);
    if (rc == 0 && id != 0) rc = -EEXIST;
    if (rc < 0) inode_set_unlock(fs, held);
    return rc;
}

int directory_check_removal(const struct fs_attr *victim, bool expects_directory) {
    if (!S_ISDIR(victim->mode)) return expects_directory ? -ENOTDIR : 0;
    if (!expects_directory) return -EISDIR;
    return victim->size > 0 ? -ENOTEMPTY : 0;
}

int directory_check_link(const struct fs_attr *dir, const struct fs_attr *inode) {
    if (S_ISDIR(inode->mode)) return -EPERM;
    if (inode->nlink == 0) return -ENOENT;
    if (fs_holds_history(dir) != fs_keeps_history(inode->id)) return -EXDEV;
    return inode->nlink < FS_MAX_LINKS ? 0 : -EMLINK;
}

int directory_check_subdirectory(const struct fs_attr *dir) {
    return dir->nlink < UINT32_MAX ? 0 : -EMLINK;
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
