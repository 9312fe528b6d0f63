#include "tools/mount/adopt/paths.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/mount_table.h"
#include "fuse/kernel/mount_point.h"

/* A staged store that is half deleted is no store, and must not be taken for one to resume. */
#define DISCARDED_SUFFIX ".discarded"

enum {
    WALK_DESCRIPTORS = 4
};

int paths_add_suffix(const char *path, const char *suffix, char out[static PATH_MAX],
                     vv_error *err) {
    if (snprintf(out, PATH_MAX, "%s%s", path, suffix) < PATH_MAX &&
        strlen(strrchr(out, '/') + 1) <= NAME_MAX) {
        return 0;
    }
    return vv_fail(err, -ENAMETOOLONG, "too long a name to add %s to; shorten %s", suffix, path);
}

struct parent {
    char path[PATH_MAX];
};

static struct parent parent_of(const char *path) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    struct parent parent;
    snprintf(parent.path, sizeof parent.path, "%s", dirname(copy));
    return parent;
}

int paths_check_parent(const char *path, const char *remedy, vv_error *err) {
    if (access(parent_of(path).path, R_OK | W_OK | X_OK) == 0) return 0;
    return vv_fail(err, -errno, "cannot write to %s: %s; %s", parent_of(path).path, strerror(errno),
                   remedy);
}

int paths_resolve(const char *dir, const char *store, struct paths *out, vv_error *err) {
    if (store && address_is_cluster(store))
        return vv_fail(err, -EINVAL, "adopt into a local store, and then 'varve copy' it to %s",
                       store);
    if (mount_table_resolve(dir, out->dir, err) < 0) return vv_error_code(err);
    /* This happens when "varve adopt ." is run again in a shell that has moved with the original.
     */
    const size_t stem = strlen(out->dir) - strlen(ASIDE_SUFFIX);
    if (strlen(out->dir) > strlen(ASIDE_SUFFIX) && strcmp(out->dir + stem, ASIDE_SUFFIX) == 0) {
        return vv_fail(err, -EINVAL, "that is an original which was set aside; adopt %.*s",
                       (int)stem, out->dir);
    }
    if ((store ? mount_table_resolve_store(store, out->store, err)
               : paths_add_suffix(out->dir, STORE_SUFFIX, out->store, err)) < 0 ||
        paths_add_suffix(out->dir, ASIDE_SUFFIX, out->aside, err) < 0 ||
        paths_add_suffix(out->store, STAGED_SUFFIX, out->staged, err) < 0 ||
        mount_point_check_ahead(out->store, out->dir, err) < 0) {
        return vv_error_code(err);
    }
    if (strcmp(out->staged, out->dir) == 0 || strcmp(out->store, out->aside) == 0) {
        return vv_fail(err, -EINVAL, "adopting needs the name %s; choose another store",
                       out->store);
    }
    if (paths_check_parent(out->dir, "the original has to be set aside there", err) < 0) {
        return vv_error_code(err);
    }
    return paths_check_parent(out->store, "choose another place with --store", err);
}

static bool exists(const char *path) {
    struct stat unused;
    return lstat(path, &unused) == 0 || errno != ENOENT;
}

int paths_check_owner(const char *store, vv_error *err) {
    struct stat st;
    if (lstat(store, &st) < 0) return errno == ENOENT ? 0 : vv_fail_errno(err, "%s", store);
    if (st.st_uid == geteuid()) return 0;
    return vv_fail(err, -EPERM,
                   "%s belongs to another user; adopt as that user, or name a new store with "
                   "--store",
                   store);
}

int paths_find_stage(const struct paths *p, enum stage *out, vv_error *err) {
    if (paths_check_owner(p->staged, err) < 0 || paths_check_owner(p->store, err) < 0) {
        return vv_error_code(err);
    }
    struct mount_entry mounted = {0};
    if (mount_table_find(p->dir, &mounted, err) < 0) return vv_error_code(err);
    if (mounted.is_varve && strcmp(mounted.source, p->store) == 0 && mount_table_is_alive(p->dir)) {
        *out = STAGE_MOUNTED;
    } else if (!exists(p->aside)) {
        *out = STAGE_COPYING;
        if (!exists(p->store)) return 0;
        return vv_fail(err, -EEXIST, "%s exists already; name a new store with --store", p->store);
    } else if (exists(p->store)) {
        *out = STAGE_STORED;
    } else if (exists(p->staged) && !exists(p->dir)) {
        *out = STAGE_SET_ASIDE;
    } else {
        return vv_fail(err, -EEXIST,
                       "%s is in the way; if an interrupted adoption left it, it is the original, "
                       "so move it back, and otherwise rename it",
                       p->aside);
    }
    return 0;
}

static int sync_parent(const char *path, vv_error *err) {
    const int fd = open(parent_of(path).path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int rc = fd < 0 || fsync(fd) < 0 ? vv_fail_errno(err, "sync the parent of %s", path) : 0;
    if (fd >= 0) close(fd);
    return rc;
}

/* A directory can replace only an empty one, so this destroys nothing. */
int paths_move(const char *from, const char *to, vv_error *err) {
    if (rename(from, to) < 0) return vv_fail_errno(err, "rename %s to %s", from, to);
    return sync_parent(to, err);
}

int paths_make_mount_point(const struct paths *paths, vv_error *err) {
    if (mkdir(paths->dir, S_IRWXU) == 0) return sync_parent(paths->dir, err);
    return errno == EEXIST ? 0 : vv_fail_errno(err, "make %s", paths->dir);
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where) {
    (void)st, (void)type, (void)where;
    return remove(path);
}

static int remove_tree(const char *path, vv_error *err) {
    if (nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0) return 0;
    return errno == ENOENT ? 0 : vv_fail_errno(err, "delete %s", path);
}

int paths_discard_staged(const struct paths *paths, vv_error *err) {
    char discarded[PATH_MAX];
    if (paths_add_suffix(paths->staged, DISCARDED_SUFFIX, discarded, err) < 0 ||
        remove_tree(discarded, err) < 0 || paths_move(paths->staged, discarded, err) < 0) {
        return vv_error_code(err);
    }
    return remove_tree(discarded, err);
}
