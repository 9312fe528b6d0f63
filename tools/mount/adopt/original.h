/* Reads a plain folder, such as the one that is being adopted. Follows no symlink, enters no other
 * mount, and changes nothing. Failures name the file; one that shows that the folder is changing is
 * -EAGAIN. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* A file of any type, borrowed for the length of a visit. */
struct original {
    const struct original *parent; /* NULL for the folder itself, whose name is its path. */
    const char *name;
    int fd; /* Open for reading if it is a regular file or a directory, and otherwise O_PATH. */
    struct stat st;
};

typedef int original_visitor(void *context, const struct original *file, vv_error *err);

int original_visit_folder(const char *path, original_visitor *visit, void *context, vv_error *err);
int original_visit_children(const struct original *dir, original_visitor *visit, void *context,
                            vv_error *err);

/* Visits one file of some directory. Failures do not name it. */
int original_visit_at(int dir_fd, const char *name, original_visitor *visit, void *context,
                      vv_error *err);

/* For the calls that take no O_PATH descriptor. Following it leads to the file, even a symlink. */
struct descriptor_path {
    char text[sizeof "/proc/self/fd/2147483647"];
};

struct descriptor_path original_path(const struct original *file);

/* Where the first data, or the first hole, at or after `from` starts. The size if there is none. */
int original_seek(const struct original *file, uint64_t from, int whence, uint64_t *out,
                  vv_error *err);
int original_read(const struct original *file, uint64_t offset, size_t len, void *out,
                  vv_error *err);

/* Returns 0 and a symlink's target as a string. */
int original_read_link(const struct original *file, char *out, size_t size, vv_error *err);

/* About how much of it has to be read. */
uint64_t original_bytes(const struct original *file);

/* Puts the file's path before the message. */
void original_prefix_error(const struct original *file, vv_error *err);

#define original_fail(file, err, code, ...)                                                        \
    (vv_error_set(err, code, __VA_ARGS__), original_prefix_error(file, err), vv_error_code(err))
#define original_fail_errno(file, err, ...)                                                        \
    (vv_error_set_errno(err, __VA_ARGS__), original_prefix_error(file, err), vv_error_code(err))
