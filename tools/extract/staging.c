#include "tools/extract/staging.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/acl.h"

#define SCRATCH "scratch"

enum {
    MAX_REMOVAL_DEPTH = 32 /* Each level takes two descriptors. */
};

int directory_open(int dir_fd, const char *name) {
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int directory_visit_names(int dir_fd, name_visitor *visit, void *context, vv_error *err) {
    const int fd = directory_open(dir_fd, ".");
    DIR *const listing = fd < 0 ? NULL : fdopendir(fd);
    int rc = listing ? 0 : vv_fail_errno(err, "list a directory");
    while (rc == 0) {
        errno = 0;
        const struct dirent *const entry = readdir(listing);
        if (!entry && errno) rc = vv_fail_errno(err, "list a directory");
        if (!entry) break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        rc = visit(context, dir_fd, entry->d_name, err);
    }
    if (listing) closedir(listing);
    if (!listing && fd >= 0) close(fd);
    return rc;
}

static int find_name(void *context, int dir_fd, const char *name, vv_error *err) {
    (void)context, (void)dir_fd, (void)name, (void)err;
    return 1;
}

bool directory_is_empty(const char *path) {
    const int fd = directory_open(AT_FDCWD, path);
    vv_error ignored;
    const bool is_empty = fd >= 0 && directory_visit_names(fd, find_name, NULL, &ignored) == 0;
    if (fd >= 0) close(fd);
    return is_empty;
}

/* ---- Removing ---- */

struct removal {
    const struct staging *staging;
    unsigned depth;
    bool has_found_any;
};

static int move_to_scratch(const struct staging *s, int dir_fd, const char *name, vv_error *err) {
    struct stat st;
    char unique[sizeof "deep-18446744073709551615"];
    if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
        snprintf(unique, sizeof unique, "deep-%ju", (uintmax_t)st.st_ino);
        if (renameat(dir_fd, name, s->scratch_fd, unique) == 0) return 0;
    }
    return vv_fail_errno(err, "move %s", name);
}

static int remove_name(void *context, int dir_fd, const char *name, vv_error *err) {
    struct removal *const r = context;
    r->has_found_any = true;
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT) return 0;
    /* A mount point gives EBUSY here, and so is never entered. */
    if (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0) return 0;
    if (errno != ENOTEMPTY && errno != EEXIST) return vv_fail_errno(err, "delete %s", name);
    (void)fchmodat(dir_fd, name, S_IRWXU, 0);
    if (r->depth == MAX_REMOVAL_DEPTH) return move_to_scratch(r->staging, dir_fd, name, err);
    const int fd = directory_open(dir_fd, name);
    if (fd < 0) return vv_fail_errno(err, "delete %s", name);
    struct removal below = {.staging = r->staging, .depth = r->depth + 1};
    const int rc = directory_visit_names(fd, remove_name, &below, err);
    close(fd);
    if (rc < 0 || unlinkat(dir_fd, name, AT_REMOVEDIR) == 0) return rc;
    return vv_fail_errno(err, "delete %s", name);
}

int staging_remove(const struct staging *s, int dir_fd, const char *name, vv_error *err) {
    return remove_name(&(struct removal){.staging = s}, dir_fd, name, err);
}

int staging_clear_scratch(const struct staging *s, vv_error *err) {
    struct removal r;
    do {
        r = (struct removal){.staging = s};
        if (directory_visit_names(s->scratch_fd, remove_name, &r, err) < 0)
            return vv_wrap(err, "%s", s->path);
    } while (r.has_found_any);
    return 0;
}

static int remove_unless_scratch(void *context, int dir_fd, const char *name, vv_error *err) {
    return strcmp(name, SCRATCH) == 0 ? 0 : remove_name(context, dir_fd, name, err);
}

int staging_clear(const struct staging *s, vv_error *err) {
    struct removal r = {.staging = s};
    /* The link goes first, since a link without a copy says that the copy is in its place. */
    if (staging_remove(s, s->fd, STAGING_STORE, err) < 0 ||
        directory_visit_names(s->fd, remove_unless_scratch, &r, err) < 0)
        return vv_wrap(err, "%s", s->path);
    return staging_clear_scratch(s, err);
}

int staging_delete(const struct staging *s, vv_error *err) {
    if (staging_clear(s, err) < 0) return vv_error_code(err);
    if (unlinkat(s->fd, SCRATCH, AT_REMOVEDIR) == 0 && rmdir(s->path) == 0) return 0;
    return vv_fail_errno(err, "delete %s", s->path);
}

/* ---- Opening ---- */

static int is_foreign(void *context, int dir_fd, const char *name, vv_error *err) {
    (void)context, (void)dir_fd, (void)err;
    return strncmp(name, STAGING_COPY, strlen(STAGING_COPY)) != 0 &&
           strcmp(name, STAGING_STORE) != 0 && strcmp(name, SCRATCH) != 0;
}

static int check_leftover(const struct staging *s, vv_error *err) {
    struct stat st;
    if (fstat(s->fd, &st) < 0) return vv_fail_errno(err, "%s", s->path);
    if (st.st_uid != geteuid()) {
        return vv_fail(err, -EPERM, "%s belongs to another user; run this as that user, or move it",
                       s->path);
    }
    const int found = directory_visit_names(s->fd, is_foreign, NULL, err);
    return found <= 0 ? found : vv_fail(err, -EEXIST, "%s is in the way; rename it", s->path);
}

static int prepare(struct staging *s, vv_error *err) {
    const bool is_new = mkdir(s->path, S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) return vv_fail_errno(err, "make %s", s->path);
    s->fd = directory_open(AT_FDCWD, s->path);
    if (s->fd < 0) return vv_fail_errno(err, "open %s", s->path);
    /* NFS cannot lock a directory. */
    if (flock(s->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return vv_fail(err, -EBUSY, "another command is at work in %s; wait for it", s->path);
    if (!is_new && check_leftover(s, err) < 0) return vv_error_code(err);
    /* The copy must inherit neither a group nor an ACL. Not every filesystem has them. */
    (void)fchmod(s->fd, S_IRWXU);
    (void)fremovexattr(s->fd, ACL_DEFAULT_NAME);
    if (mkdirat(s->fd, SCRATCH, S_IRWXU) == 0 || errno == EEXIST)
        s->scratch_fd = directory_open(s->fd, SCRATCH);
    return s->scratch_fd < 0 ? vv_fail_errno(err, "write to %s", s->path) : 0;
}

int staging_open(const char *path, struct staging *out, vv_error *err) {
    *out = (struct staging){.fd = -1, .scratch_fd = -1};
    snprintf(out->path, sizeof out->path, "%s", path);
    const int rc = prepare(out, err);
    if (rc < 0) staging_close(out);
    return rc;
}

void staging_close(struct staging *s) {
    if (s->scratch_fd >= 0) close(s->scratch_fd);
    if (s->fd >= 0) close(s->fd);
    s->fd = s->scratch_fd = -1;
}

/* ---- Publishing ---- */

int staging_sync(const struct staging *s, vv_error *err) {
    /* FUSE passes no syncfs on, but to a varve mount any fsync means the same. */
    if (syncfs(s->fd) == 0 && (fsync(s->fd) == 0 || errno == EINVAL)) return 0;
    return vv_fail_errno(err, "sync %s", s->path);
}

static int move_file(int dir_fd, const char *name, const char *path) {
    const int rc = renameat2(dir_fd, name, AT_FDCWD, path, RENAME_NOREPLACE);
    if (rc == 0 || errno != EINVAL) return rc;
    /* NFS lacks the flag, and some FUSE filesystems lack links as well. */
    if (linkat(dir_fd, name, AT_FDCWD, path, 0) == 0) return unlinkat(dir_fd, name, 0);
    return errno == EEXIST ? -1 : renameat(dir_fd, name, AT_FDCWD, path);
}

/* A move changes the directory's "..", which takes the right to write to it. */
static int move_directory(int dir_fd, const char *name, mode_t mode, const char *path) {
    const int rc = renameat(dir_fd, name, AT_FDCWD, path);
    if (rc == 0 || errno != EACCES || mode & S_IWUSR) return rc;
    if (fchmodat(dir_fd, name, (mode & ALLPERMS) | S_IWUSR, 0) < 0 ||
        renameat(dir_fd, name, AT_FDCWD, path) < 0)
        return -1;
    return fchmodat(AT_FDCWD, path, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW);
}

static int sync_parent(const struct staging *s, vv_error *err) {
    const int fd = directory_open(s->fd, "..");
    if (fd < 0) return staging_sync(s, err); /* It may be writable and yet not readable. */
    const int rc =
        fsync(fd) < 0 && errno != EINVAL ? vv_fail_errno(err, "sync the parent of %s", s->path) : 0;
    close(fd);
    return rc;
}

int staging_publish(const struct staging *s, const char *name, const char *path, vv_error *err) {
    struct stat st;
    int rc = fstatat(s->fd, name, &st, AT_SYMLINK_NOFOLLOW);
    if (rc == 0) {
        rc = S_ISDIR(st.st_mode) ? move_directory(s->fd, name, st.st_mode, path)
                                 : move_file(s->fd, name, path);
    }
    if (rc == 0) return sync_parent(s, err);
    if (errno == ENOTEMPTY || errno == ENOTDIR) errno = EEXIST;
    return vv_fail_errno(err, "move the copy to %s", path);
}
