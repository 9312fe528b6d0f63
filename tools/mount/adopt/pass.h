/* One walk through an original folder and its copy in a filesystem, side by side. */
#pragma once

#include "fs/core/fs.h"
#include "tools/common/progress.h"
#include "tools/extract/content.h"
#include "tools/mount/adopt/original.h"

/* ---- Hard links ---- */

/* Pairs each original that has several names with its one copy. Start it zeroed. */
struct links {
    void *by_original;
    void *by_copy;
};

/* The id of the original's copy, or 0 if it has none yet. */
uint64_t links_copy_of(const struct links *links, const struct stat *original);

/* Whether `copy` can stand for `original`: neither is paired with, or shared by, another. */
bool links_allow(const struct links *links, const struct stat *original,
                 const struct fs_attr *copy);

/* Does nothing if the original has only one name, or is paired already. */
int links_pair(struct links *links, const struct stat *original, uint64_t copy, vv_error *err);

void links_free(struct links *links);

/* ---- The pass ---- */

enum {
    PASS_BUFFER_BYTES = 1 << 20
};

struct pass {
    struct fs *fs; /* NULL if single files are only compared. */
    const struct rows *rows;
    struct content_reader *reader;
    bool ignores_labels; /* Those that only the original has; see attributes_is_label. */
    struct links links;
    struct progress progress;
    char content[PASS_BUFFER_BYTES]; /* These two are scratch space. */
    char xattr_names[FS_MAX_XATTR];
};

/* As content_reader_new. */
struct pass *pass_new(const struct rows *rows, const struct target *target);
void pass_free(struct pass *pass); /* Accepts NULL. */

/* A visitor's context: the directory of the copy in which the visited files belong. */
struct pass_dir {
    struct pass *pass;
    uint64_t id;
    uint64_t visited; /* How many of its names have been verified. */
};

/* Visits the folder itself, with a `struct pass_dir`. */
int pass_run(struct fs *fs, const char *path, const char *activity, struct amount total,
             original_visitor *visit, vv_error *err);

/* Returns 1 and the file of the same name in that directory, or 0 if there is none. */
int pass_find_copy(const struct pass_dir *dir, const struct original *file, struct fs_attr *out,
                   vv_error *err);

/* Takes what a function of fs.h returned for the file's copy, and makes a failure of it a message.
 */
static inline int pass_check(const struct original *file, ssize_t result, vv_error *err) {
    if (result >= 0) return 0;
    return original_fail(file, err, (int)result, "in the store: %s", strerror((int)-result));
}

/* The same for a function that has filled `err`. */
static inline int pass_check_rows(const struct original *file, int result, vv_error *err) {
    if (result >= 0) return 0;
    vv_error_prefix(err, "in the store");
    original_prefix_error(file, err);
    return vv_error_code(err);
}

/* ---- The pass that copies, in copy_tree.c ---- */

/* Makes the filesystem the same as the folder. Keeps each file that is right already, so a second
 * call takes up where the first was cut off, and removes all else. Gives -ENOSPC a little before
 * the disk is full, for its other users' sake. */
int copy_folder(struct fs *fs, const char *path, struct amount total, vv_error *err);

/* ---- The pass that compares, in verify.c ---- */

/* These compare all but access times and change times. Both fail with -EAGAIN, and say how, if the
 * two differ. verify_file does not look into a directory. */
int verify_folder(struct fs *fs, const char *path, struct amount total, vv_error *err);
int verify_file(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                vv_error *err);

/* The same, for a file whose bytes are known to be right. */
int verify_all_but_content(struct pass *pass, const struct original *file,
                           const struct fs_attr *copy, vv_error *err);
