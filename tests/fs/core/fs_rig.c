#include "tests/fs/core/fs_rig.h"

#include <stdlib.h>

#include "base/endian.h"
#include "base/log.h"
#include "fs/core/fs_state.h"
#include "table/embedded.h"

static void open_all(struct fs_rig *t) {
    /* Small, so that tests cross flushes, compactions and splits. */
    const struct varve_options options = {
        .mode = VARVE_OPEN_OR_CREATE, .memstore_bytes = 256 * VV_KIB, .region_bytes = 256 * VV_KIB};
    assert_ok(embedded_open(t->env, &options, EMBEDDED_INLINE, &t->db, &test_error));
    assert_ok(fs_open(t->db, &t->fs, &test_error));
}

static int close_all(struct fs_rig *t) {
    const int fs_result = fs_close(t->fs, &test_error);
    const int db_result = varve_close(t->db, &test_error);
    t->fs = NULL;
    t->db = NULL;
    return VV_MIN(fs_result, db_result);
}

int fs_rig_setup(void **state) {
    struct fs_rig *const t = *state = test_alloc(sizeof *t);
    t->env = mem_env_new(1);
    open_all(t);
    return 0;
}

int fs_rig_teardown(void **state) {
    actor_set_current(NULL);
    struct fs_rig *const t = *state;
    const int rc = close_all(t);
    mem_env_free(t->env);
    free(t);
    return rc;
}

void fs_rig_reopen(struct fs_rig *t) {
    assert_ok(close_all(t));
    open_all(t);
}

static void drop_line(enum vv_log_level level, const char *line) {
    (void)level;
    (void)line;
}

/* Closing can only fail, and would say so at length. */
static void crash(struct fs_rig *t) {
    vv_log_to(drop_line);
    mem_env_halt(t->env);
    (void)close_all(t);
    vv_log_to(NULL);
}

void fs_rig_kill(struct fs_rig *t) {
    crash(t);
    mem_env_resume(t->env);
    open_all(t);
}

void fs_rig_cut_power(struct fs_rig *t) {
    crash(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
    open_all(t);
}

int64_t fs_rig_moment(struct fs_rig *t) {
    assert_ok(fs_commit(t->fs, &test_error));
    const int64_t now = varve_now(t->db);
    assert_ok(varve_fix_past(t->db, now, &test_error));
    return now;
}

void fs_rig_act_as(uint32_t uid, const char *programs, uint32_t run) {
    struct actor actor = {.uid = uid, .run = run};
    char *const words = strdup(programs);
    for (char *rest = words; rest;) actor_add_program(&actor, strsep(&rest, " "));
    free(words);
    actor_set_current(&actor);
}

uint64_t fs_rig_mkdir(struct fs_rig *t, struct fs_name name) {
    struct fs_attr attr;
    assert_ok(fs_create(t->fs, name, &(struct fs_new){.mode = S_IFDIR | 0755}, &attr));
    return attr.id;
}

uint64_t fs_rig_create(struct fs_rig *t, struct fs_name name, const char *content) {
    struct fs_attr attr;
    assert_ok(
        fs_create(t->fs, name, &(struct fs_new){.mode = S_IFREG | 0644, .open = true}, &attr));
    assert_ok(fs_write(t->fs, attr.id, 0, slice_of_string(content)));
    return attr.id;
}

void fs_rig_close_file(struct fs_rig *t, uint64_t id) {
    assert_ok(fs_flush(t->fs, id));
    fs_release(t->fs, id);
}

void fs_rig_truncate(struct fs_rig *t, uint64_t id, uint64_t size) {
    struct fs_attr attr;
    assert_ok(fs_setattr(t->fs, id, FS_SET_SIZE, &(struct fs_attr){.size = size}, &attr));
}

struct fs_attr fs_rig_attr(struct fs_rig *t, struct fs_ref file) {
    struct fs_attr attr;
    assert_ok(fs_getattr(t->fs, file, &attr));
    return attr;
}

void assert_content(struct fs_rig *t, struct fs_ref file, vv_slice wanted) {
    uint8_t *const got = test_alloc(wanted.len + 1);
    assert_int_equal(fs_read(t->fs, file, 0, wanted.len + 1, got), wanted.len);
    assert_slice_equal(slice_of(got, wanted.len), wanted);
    free(got);
}

size_t fs_rig_count_cells(struct fs_rig *t, uint64_t id, uint64_t families) {
    uint8_t row[sizeof id];
    store_u64(row, id);
    const struct varve_query query = {
        .from_row = slice_of(row, sizeof row), .one_row = true, .families = families};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(t->fs->rows.table, &query, &scan, &test_error));
    size_t count = 0;
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error));) count++;
    varve_scan_close(scan);
    return count;
}
