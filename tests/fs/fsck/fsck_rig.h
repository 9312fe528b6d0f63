/* Runs checks and repairs, and keeps what they report. Any failure fails the test. */
#pragma once

#include "base/vec.h"
#include "fs/fsck/fs_check.h"
#include "tests/fs/core/fs_rig.h"

struct told_path {
    enum fsck_kind kind;
    struct fsck_times times;
    char *path;
};

struct told { /* Start it zeroed. Each run replaces its content. */
    struct fsck_listener report;
    uint32_t kinds; /* A bit for each. */
    enum fsck_kind last_kind;
    int64_t commits_lost_from; /* Or 0. */
    VEC(struct told_path) paths;
    struct buf text; /* All of it, for a failure to print. */
};

void told_free(struct told *told);
const struct fsck_listener *told_anew(struct told *told);
const char *told_text(struct told *told);

static inline bool told_has(const struct told *told, enum fsck_kind kind) {
    return told->kinds >> kind & 1;
}

/* NULL if no finding of that kind names the path. */
const struct told_path *told_find(const struct told *told, enum fsck_kind kind, const char *path);

/* `outcome` is that of a call that reported to `told`. */
void assert_outcome(struct told *told, int outcome, enum fsck_outcome wanted);

void assert_closed_is(struct env *env, struct told *told, enum fsck_outcome wanted);
void assert_open_is_clean(struct fs_rig *t);

/* And that a check is clean afterwards. */
void assert_repairs(struct env *env, struct told *told);

void rig_close(struct fs_rig *t); /* fs_rig_reopen undoes it. */

/* Bytes that do not compress, and that no other seed gives. */
void rig_fill(uint64_t seed, uint8_t *out, size_t size);

/* These write such bytes, and close the file. */
uint64_t rig_write_file(struct fs_rig *t, struct fs_name name, uint64_t seed, size_t size);
void rig_overwrite(struct fs_rig *t, uint64_t id, uint64_t seed, uint64_t offset, size_t size);

uint64_t rig_mkdir_history_off(struct fs_rig *t, struct fs_name name);

/* The inode at a path of the present, such as "/a/b"; or 0. */
uint64_t rig_resolve(struct fs_rig *t, const char *path);
