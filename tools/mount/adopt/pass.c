#include "tools/mount/adopt/pass.h"

#include <search.h>
#include <stdlib.h>

/* ---- Hard links ---- */

struct pair {
    dev_t device; /* A folder can span the subvolumes of one mount. */
    ino_t inode;
    uint64_t copy;
};

static int order_by_original(const void *left, const void *right) {
    const struct pair *const a = left;
    const struct pair *const b = right;
    return a->device != b->device ? VV_ORDER(a->device, b->device) : VV_ORDER(a->inode, b->inode);
}

static int order_by_copy(const void *left, const void *right) {
    return VV_ORDER(((const struct pair *)left)->copy, ((const struct pair *)right)->copy);
}

static bool has_several_names(const struct stat *original) {
    return !S_ISDIR(original->st_mode) && original->st_nlink > 1;
}

uint64_t links_copy_of(const struct links *links, const struct stat *original) {
    const struct pair key = {.device = original->st_dev, .inode = original->st_ino};
    struct pair *const *const found = tfind(&key, &links->by_original, order_by_original);
    return found && has_several_names(original) ? (*found)->copy : 0;
}

bool links_allow(const struct links *links, const struct stat *original,
                 const struct fs_attr *copy) {
    if (!has_several_names(original)) return S_ISDIR(copy->mode) || copy->nlink == 1;
    const uint64_t paired = links_copy_of(links, original);
    if (paired) return paired == copy->id;
    return !tfind(&(struct pair){.copy = copy->id}, &links->by_copy, order_by_copy);
}

int links_pair(struct links *links, const struct stat *original, uint64_t copy, vv_error *err) {
    if (!has_several_names(original) || links_copy_of(links, original)) return 0;
    struct pair *const pair = malloc(sizeof *pair);
    if (pair) *pair = (struct pair){original->st_dev, original->st_ino, copy};
    if (!pair || !tsearch(pair, &links->by_original, order_by_original)) {
        free(pair);
        return vv_fail_memory(err);
    }
    return tsearch(pair, &links->by_copy, order_by_copy) ? 0 : vv_fail_memory(err);
}

static void leave_alone(void *pair) {
    (void)pair;
}

void links_free(struct links *links) {
    tdestroy(links->by_copy, leave_alone);
    tdestroy(links->by_original, free);
}

/* ---- The pass ---- */

struct pass *pass_new(const struct rows *rows, const struct target *target) {
    struct pass *const pass = calloc(1, sizeof *pass);
    if (!pass) return NULL;
    pass->rows = rows;
    pass->reader = content_reader_new(rows, target);
    if (pass->reader) return pass;
    free(pass);
    return NULL;
}

void pass_free(struct pass *pass) {
    if (!pass) return;
    content_reader_free(pass->reader);
    links_free(&pass->links);
    free(pass);
}

int pass_run(struct fs *fs, const char *path, const char *activity, struct amount total,
             original_visitor *visit, vv_error *err) {
    struct pass *const pass = pass_new(fs_rows(fs), NULL);
    if (!pass) return vv_fail_memory(err);
    pass->fs = fs;
    progress_start_counting(&pass->progress, activity, "files", total);
    const int rc = original_visit_folder(path, visit, &(struct pass_dir){.pass = pass}, err);
    progress_end(&pass->progress);
    pass_free(pass);
    return rc;
}

int pass_find_copy(const struct pass_dir *dir, const struct original *file, struct fs_attr *out,
                   vv_error *err) {
    struct fs *const fs = dir->pass->fs;
    const int rc = file->parent ? fs_lookup(fs, fs_live(dir->id), file->name, out)
                                : fs_getattr(fs, fs_live(FS_ROOT_ID), out);
    if (rc == -ENOENT) return 0;
    return rc == 0 ? 1 : pass_check(file, rc, err);
}
