#include "fuse/kernel/branch_bind.h"

#include <stdio.h>
#include <sys/statvfs.h>

struct search {
    const char *store;
    char *dir;
    struct mount_entry *host;
};

/* Another mount may cover this one, so the directory itself has the last word. */
static int match_host(void *context, const struct mount_entry *entry) {
    const struct search *const s = context;
    const bool is_root = strcmp(entry->root, "/") == 0;
    struct stat found;
    if (!entry->is_varve || strcmp(entry->source, s->store) != 0 ||
        (!is_root && strcmp(entry->root, "/" MOUNT_BRANCHES_DIR) != 0) ||
        snprintf(s->dir, PATH_MAX, "%s%s", entry->dir, is_root ? "/" MOUNT_BRANCHES_DIR : "") >=
            PATH_MAX ||
        lstat(s->dir, &found) < 0 || found.st_dev != entry->device || found.st_ino != NODE_BRANCHES)
        return 0;
    *s->host = *entry;
    return 1;
}

int branch_bind_find_all(const char *store, char out[static PATH_MAX], struct mount_entry *host,
                         vv_error *err) {
    return mount_table_visit(MOUNT_TABLE_OWN, match_host, &(struct search){store, out, host}, err);
}

/* The flags that each bind mount has for itself. */
static const struct {
    unsigned long for_mount;
    unsigned long for_statvfs;
} own_flags[] = {{MS_RDONLY, ST_RDONLY},
                 {MS_NOSUID, ST_NOSUID},
                 {MS_NODEV, ST_NODEV},
                 {MS_NOEXEC, ST_NOEXEC},
                 {MS_NOATIME, ST_NOATIME}};

/* The daemon hides what the past must not revive only if its own mount would honour that, so a bind
 * mount may grant no more. */
static bool can_serve(const char *all, const struct mount_entry *host,
                      const struct kernel_options *o) {
    struct statvfs volume;
    struct stat dir;
    if (statvfs(all, &volume) < 0 || stat(all, &dir) < 0) return false;
    for (size_t i = 0; i < VV_COUNT(own_flags); i++)
        if (own_flags[i].for_mount & (MS_RDONLY | MS_NOSUID | MS_NODEV) & ~o->flags &&
            volume.f_flag & own_flags[i].for_statvfs)
            return false;
    const bool is_shared = dir.st_mode & S_IXOTH;
    return !o->needs_session && !(o->flags & (MS_SYNCHRONOUS | MS_DIRSYNC)) &&
           (!o->allows_others || host->allows_others) &&
           (!o->has_history_access || o->is_history_shared == is_shared);
}

int branch_bind_find(const char *store, const struct kernel_options *options,
                     char out[static PATH_MAX], vv_error *err) {
    if (!options->branch || options->at) return 0;
    char all[PATH_MAX];
    struct mount_entry host;
    const int found = branch_bind_find_all(store, all, &host, err);
    if (found <= 0) return found;
    struct stat root;
    return can_serve(all, &host, options) &&
           snprintf(out, PATH_MAX, "%s/%s", all, options->branch) < PATH_MAX &&
           lstat(out, &root) == 0 && S_ISDIR(root.st_mode);
}

int branch_bind(const char *root, const char *dir, const struct kernel_options *options,
                vv_error *err) {
    if (mount(root, dir, NULL, MS_BIND, NULL) < 0)
        return errno == EPERM ? 0 : vv_fail_errno(err, "cannot mount %s on %s", root, dir);
    unsigned long flags = 0;
    for (size_t i = 0; i < VV_COUNT(own_flags); i++)
        flags |= options->flags & own_flags[i].for_mount;
    if (mount(NULL, dir, NULL, MS_REMOUNT | MS_BIND | flags, NULL) == 0) return 1;
    const int rc = vv_fail_errno(err, "cannot set the options of %s", dir);
    (void)umount2(dir, MNT_DETACH | UMOUNT_NOFOLLOW);
    return rc;
}
