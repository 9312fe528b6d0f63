#include "tests/fs/history/history_rig.h"

#include <limits.h>
#include <stdio.h>

struct fs_name rig_name(struct fs_rig *t, const char *path) {
    const char *const slash = strrchr(path, '/');
    if (!slash) return IN_ROOT(path);
    char parent[PATH_MAX];
    (void)snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    return (struct fs_name){rig_id(t, parent), slash + 1};
}

uint64_t rig_id(struct fs_rig *t, const char *path) {
    if (!*path) return FS_ROOT_ID;
    const struct fs_name name = rig_name(t, path);
    struct fs_attr attr;
    return name.dir && fs_lookup(t->fs, fs_live(name.dir), name.name, &attr) == 0 ? attr.id : 0;
}

void rig_mkdir(struct fs_rig *t, const char *path) {
    (void)fs_rig_mkdir(t, rig_name(t, path));
}

void rig_move(struct fs_rig *t, const char *from, const char *to) {
    assert_ok(fs_rename(t->fs, rig_name(t, from), rig_name(t, to), FS_RENAME_REPLACE));
}

void rig_link(struct fs_rig *t, const char *from, const char *to) {
    struct fs_attr attr;
    assert_ok(fs_link(t->fs, rig_id(t, from), rig_name(t, to), &attr));
}

struct removal {
    struct fs_rig *rig;
    const char *dir;
};

static bool remove_entry(void *context, const struct fs_entry *entry) {
    const struct removal *r = context;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", r->dir, entry->name);
    rig_remove(r->rig, path);
    return true;
}

void rig_remove(struct fs_rig *t, const char *path) {
    const struct fs_ref file = fs_live(rig_id(t, path));
    if (S_ISDIR(fs_rig_attr(t, file).mode)) {
        assert_ok(
            fs_list(t->fs, file, FS_COOKIE_DOT_DOT, remove_entry, &(struct removal){t, path}));
        assert_ok(fs_rmdir(t->fs, rig_name(t, path)));
    } else {
        assert_ok(fs_unlink(t->fs, rig_name(t, path)));
    }
    fs_forget(t->fs, file.id);
}

void rig_chmod(struct fs_rig *t, const char *path, uint32_t mode) {
    struct fs_attr attr = {.mode = mode};
    assert_ok(fs_setattr(t->fs, rig_id(t, path), FS_SET_MODE, &attr, &attr));
}

void rig_save_bytes(struct fs_rig *t, const char *path, vv_slice content) {
    uint64_t id = rig_id(t, path);
    if (id) {
        assert_ok(fs_open_file(t->fs, id));
        fs_rig_truncate(t, id, 0);
    } else {
        id = fs_rig_create(t, rig_name(t, path), "");
    }
    assert_ok(fs_write(t->fs, id, 0, content));
    fs_rig_close_file(t, id);
}

void rig_save(struct fs_rig *t, const char *path, const char *content) {
    rig_save_bytes(t, path, slice_of_string(content));
}

void rig_patch(struct fs_rig *t, const char *path, uint64_t offset, vv_slice bytes) {
    const uint64_t id = rig_id(t, path);
    assert_ok(fs_open_file(t->fs, id));
    assert_ok(fs_write(t->fs, id, offset, bytes));
    fs_rig_close_file(t, id);
}

void rig_retain(struct fs_rig *t, const char *policy) {
    struct varve_policy parsed;
    assert_ok(varve_policy_parse(policy, &parsed, &test_error));
    assert_ok(varve_retention_set(t->db, NULL, &parsed, &test_error));
    assert_ok(varve_gc(t->db, NULL, &test_error));
}

struct paging {
    version_list versions;
    size_t step;
};

static int keep_version(void *context, const struct file_version *version) {
    struct paging *p = context;
    assert_true(VEC_PUSH(&p->versions, *version));
    return p->versions.len % p->step == 0;
}

version_list rig_versions(struct fs_rig *t, const char *path, size_t step) {
    struct paging p = {.step = step};
    uint64_t cookie = FS_COOKIE_START;
    while (assert_ok(file_version_list(rows_of(t), path, cookie, keep_version, &p, &test_error))) {
        assert_non_null(p.versions.at);
        cookie = p.versions.at[p.versions.len - 1].cookie;
    }
    return p.versions;
}

void text_add(struct buf *text, const char *format, ...) {
    char item[PATH_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(item, sizeof item, format, args);
    va_end(args);
    if (text->len > 0) buf_put(text, slice_of_string("; "));
    buf_put(text, slice_of_string(item));
}
