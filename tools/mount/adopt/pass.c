#include "tools/mount/adopt/pass.h"

#include <stdlib.h>

int pass_run(struct fs *fs, const char *path, struct progress progress, original_visitor *visit,
             vv_error *err) {
    struct pass *const pass = calloc(1, sizeof *pass);
    if (!pass) return vv_fail_memory(err);
    pass->fs = fs;
    pass->progress = progress;
    const int rc = original_visit_folder(path, visit, &(struct pass_dir){.pass = pass}, err);
    progress_end(&pass->progress);
    links_free(&pass->links);
    free(pass);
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
