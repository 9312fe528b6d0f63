#include "fs/undo/walk.h"

#include "fs/history/paths.h"

int walk_down(struct walk *w, const char *name, vv_error *err) {
    if (w->path.len) buf_put_u8(&w->path, '/');
    buf_put(&w->path, slice_of(name, strlen(name) + 1));
    if (buf_check(&w->path, err) < 0) return vv_error_code(err);
    w->path.len--;
    w->depth++;
    return 0;
}

void walk_up(struct walk *w) {
    const uint8_t *const slash = memrchr(w->path.ptr, '/', w->path.len);
    w->path.len = slash ? (size_t)(slash - w->path.ptr) : 0;
    w->path.ptr[w->path.len] = '\0';
    w->depth--;
}

int walk_follow(struct walk *w, const char **path, char name[static FS_MAX_NAME + 1],
                vv_error *err) {
    *path = fs_path_take_name(*path, name);
    return walk_down(w, name, err);
}

bool walk_is_race(int code) {
    return code == -ENOENT || code == -ESTALE || code == -ENOTEMPTY || code == -EISDIR ||
           code == -ENOTDIR || code == -EXDEV || code == -ECANCELED;
}

int walk_look_up(const struct walk *w, struct fs_name name, struct fs_attr *out, vv_error *err) {
    const int rc = fs_lookup(w->fs, fs_live(name.dir), name.name, out);
    if (rc == 0) return 1;
    return walk_is_race(rc) ? 0 : walk_fail(w, rc, err);
}
