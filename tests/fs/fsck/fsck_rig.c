#include "tests/fs/fsck/fsck_rig.h"

#include <stdio.h>

#include "tests/support/rng.h"

void told_free(struct told *told) {
    for (size_t i = 0; i < told->paths.len; i++) free(told->paths.at[i].path);
    VEC_FREE(&told->paths);
    buf_free(&told->text);
    *told = (struct told){0};
}

static void add_text(struct told *told, const char *before, const char *text) {
    buf_put(&told->text, slice_of_string(before));
    buf_put(&told->text, slice_of_string(text));
}

static int keep_finding(void *context, const struct fsck_finding *finding, vv_error *err) {
    (void)err;
    struct told *told = context;
    told->kinds |= 1U << finding->kind;
    told->last_kind = finding->kind;
    if (finding->kind == FSCK_LOST_COMMITS && !told->commits_lost_from)
        told->commits_lost_from = finding->times.from;
    add_text(told, "\n", fsck_kind_name(finding->kind));
    add_text(told, " ", finding->file ? finding->file : "");
    add_text(told, ": ", finding->message);
    return 0;
}

static int keep_path(void *context, const char *path, struct fsck_times times, vv_error *err) {
    struct told *told = context;
    add_text(told, " ", path);
    const struct told_path kept = {told->last_kind, times, strdup(path)};
    if (kept.path && VEC_PUSH(&told->paths, kept)) return 0;
    free(kept.path);
    return vv_fail_memory(err);
}

const struct fsck_listener *told_anew(struct told *told) {
    told_free(told);
    told->report = (struct fsck_listener){told, keep_finding, keep_path};
    return &told->report;
}

const char *told_text(struct told *told) {
    buf_put_u8(&told->text, '\0');
    told->text.len--;
    return (const char *)told->text.ptr;
}

const struct told_path *told_find(const struct told *told, enum fsck_kind kind, const char *path) {
    for (size_t i = 0; i < told->paths.len; i++)
        if (told->paths.at[i].kind == kind && strcmp(told->paths.at[i].path, path) == 0)
            return &told->paths.at[i];
    return NULL;
}

void assert_outcome(struct told *told, int outcome, enum fsck_outcome wanted) {
    if (assert_ok(outcome) != (int)wanted)
        test_fail("outcome %d, not %d:%s", outcome, wanted, told_text(told));
}

void assert_closed_is(struct env *env, struct told *told, enum fsck_outcome wanted) {
    assert_outcome(told, fsck_run_offline(env, SLICE_EMPTY, told_anew(told), &test_error), wanted);
}

void assert_open_is_clean(struct fs_rig *t) {
    struct told told = {0};
    assert_outcome(&told, fsck_run_online(t->db, told_anew(&told), &test_error), FSCK_CLEAN);
    told_free(&told);
}

void assert_repairs(struct env *env, struct told *told) {
    assert_outcome(told, fsck_run_repair(env, SLICE_EMPTY, NULL, told_anew(told), &test_error),
                   FSCK_REPAIRED);
    struct told after = {0};
    assert_closed_is(env, &after, FSCK_CLEAN);
    told_free(&after);
}

void rig_close(struct fs_rig *t) {
    assert_ok(fs_close(t->fs, &test_error));
    assert_ok(varve_close(t->db, &test_error));
    t->fs = NULL;
    t->db = NULL;
}

void rig_fill(uint64_t seed, uint8_t *out, size_t size) {
    rng_fill(&(struct rng){rng_next(&(struct rng){seed})}, out, size);
}

void rig_overwrite(struct fs_rig *t, uint64_t id, uint64_t seed, uint64_t offset, size_t size) {
    uint8_t *const bytes = test_alloc(size + 1);
    rig_fill(seed, bytes, size);
    assert_ok(fs_open_file(t->fs, id));
    assert_ok(fs_write(t->fs, id, offset, slice_of(bytes, size)));
    fs_rig_close_file(t, id);
    free(bytes);
}

uint64_t rig_write_file(struct fs_rig *t, struct fs_name name, uint64_t seed, size_t size) {
    struct fs_attr attr;
    assert_ok(fs_create(t->fs, name, &(struct fs_new){.mode = S_IFREG | 0664}, &attr));
    rig_overwrite(t, attr.id, seed, 0, size);
    return attr.id;
}

uint64_t rig_mkdir_history_off(struct fs_rig *t, struct fs_name name) {
    const uint64_t id = fs_rig_mkdir(t, name);
    assert_ok(fs_set_xattr(t->fs, id, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF), 0));
    return id;
}

uint64_t rig_resolve(struct fs_rig *t, const char *path) {
    struct fs_attr attr = {.id = FS_ROOT_ID};
    while (*path++ == '/') {
        char name[FS_MAX_NAME + 1];
        const int len = (int)strcspn(path, "/");
        snprintf(name, sizeof name, "%.*s", len, path);
        path += len;
        const int rc = fs_lookup(t->fs, fs_live(attr.id), name, &attr);
        if (rc == -ENOENT) return 0;
        assert_int_equal(rc, 0);
    }
    return attr.id;
}
