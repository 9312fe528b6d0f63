#include "tools/mount/adopt/original.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "tools/extract/kept_walk.h"

void original_prefix_error(const struct original *file, vv_error *err) {
    if (file->parent && !file->parent->name) return; /* See original_visit_at. */
    char shown[SHOWN_PATH_BYTES + 1] = "";
    size_t start = SHOWN_PATH_BYTES;
    for (; file && strlen(file->name) < start; file = file->parent) {
        start -= strlen(file->name);
        memcpy(shown + start, file->name, strlen(file->name));
        if (file->parent) shown[--start] = '/';
    }
    vv_error_prefix(err, "%s%s", file ? "..." : "", shown + start);
}

struct descriptor_path original_path(const struct original *file) {
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", file->fd);
    return path;
}

static int open_for_reading(struct original *file, vv_error *err) {
    const int flags = O_RDONLY | O_CLOEXEC;
    int fd = open(original_path(file).text, flags | O_NOATIME);
    if (fd < 0 && errno == EPERM) fd = open(original_path(file).text, flags); /* Not our own. */
    if (fd < 0 && errno == EACCES) {
        return original_fail(file, err, -EACCES, "cannot be read; allow that, or run this as root");
    }
    if (fd < 0) return original_fail_errno(file, err, "open");
    close(file->fd);
    file->fd = fd;
    return 0;
}

/* It starts as O_PATH, because opening a FIFO or a device could block or have effects. */
static int open_file(int dir_fd, struct original *file, vv_error *err) {
    file->fd = openat(dir_fd, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file->fd < 0 && errno == ENOENT && file->parent) {
        return original_fail(file, err, -EAGAIN, "has vanished");
    }
    struct statx about;
    if (file->fd < 0 || statx(file->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &about) < 0) {
        return original_fail_errno(file, err, "open");
    }
    if (about.stx_attributes & STATX_ATTR_MOUNT_ROOT) {
        return original_fail(file, err, -EXDEV, "is a mount point; %s",
                             file->parent ? "unmount it first"
                                          : "it cannot be set aside, so adopt a folder in it");
    }
    if (fstat(file->fd, &file->st) < 0) return original_fail_errno(file, err, "stat");
    if (S_ISDIR(file->st.st_mode)) return open_for_reading(file, err);
    if (!file->parent) return original_fail(file, err, -ENOTDIR, "is not a folder; name one");
    return S_ISREG(file->st.st_mode) ? open_for_reading(file, err) : 0;
}

static int visit_file(const struct original *parent, const char *name, original_visitor *visit,
                      void *context, vv_error *err) {
    struct original file = {.parent = parent, .name = name};
    int rc = open_file(parent ? parent->fd : AT_FDCWD, &file, err);
    if (rc == 0) rc = visit(context, &file, err);
    if (file.fd >= 0) close(file.fd);
    return rc;
}

int original_visit_folder(const char *path, original_visitor *visit, void *context, vv_error *err) {
    return visit_file(NULL, path, visit, context, err);
}

int original_visit_at(int dir_fd, const char *name, original_visitor *visit, void *context,
                      vv_error *err) {
    return visit_file(&(struct original){.fd = dir_fd}, name, visit, context, err);
}

int original_visit_children(const struct original *dir, original_visitor *visit, void *context,
                            vv_error *err) {
    const int fd = fcntl(dir->fd, F_DUPFD_CLOEXEC, 0);
    DIR *const listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        const int rc = original_fail_errno(dir, err, "list");
        if (fd >= 0) close(fd);
        return rc;
    }
    int rc = 0;
    while (rc == 0) {
        errno = 0;
        const struct dirent *const entry = readdir(listing);
        if (!entry && errno) rc = original_fail_errno(dir, err, "list");
        if (!entry) break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        rc = visit_file(dir, entry->d_name, visit, context, err);
    }
    closedir(listing);
    return rc;
}

int original_seek(const struct original *file, uint64_t from, int whence, uint64_t *out,
                  vv_error *err) {
    const off_t found = lseek(file->fd, (off_t)from, whence);
    if (found < 0 && errno != ENXIO) return original_fail_errno(file, err, "look for holes");
    *out = (uint64_t)(found < 0 ? file->st.st_size : VV_MIN(found, file->st.st_size));
    return 0;
}

int original_read(const struct original *file, uint64_t offset, size_t len, void *out,
                  vv_error *err) {
    for (size_t done = 0; done < len;) {
        const ssize_t got = pread(file->fd, (char *)out + done, len - done, (off_t)(offset + done));
        if (got < 0) return original_fail_errno(file, err, "read");
        if (got == 0) return original_fail(file, err, -EAGAIN, "has shrunk");
        done += (size_t)got;
    }
    return 0;
}

int original_read_link(const struct original *file, char *out, size_t size, vv_error *err) {
    const ssize_t len = readlinkat(file->fd, "", out, size);
    if (len < 0) return original_fail_errno(file, err, "read");
    if ((size_t)len == size) return original_fail(file, err, -ENAMETOOLONG, "too long a target");
    out[len] = '\0';
    return 0;
}

uint64_t original_bytes(const struct original *file) {
    if (!S_ISREG(file->st.st_mode)) return 0;
    return (uint64_t)VV_MIN(file->st.st_size, file->st.st_blocks * S_BLKSIZE);
}
