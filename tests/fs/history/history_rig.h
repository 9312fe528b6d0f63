/* The unmounted filesystem by path, and the answers of fs/history/ as text. */
#pragma once

#include "base/vec.h"
#include "fs/core/fs_state.h"
#include "fs/history/file_versions.h"
#include "tests/fs/core/fs_rig.h"

static inline const struct rows *rows_of(const struct fs_rig *t) {
    return &t->fs->rows;
}

/* These look at the present, and give an id or a directory of 0 for what is not there. */
uint64_t rig_id(struct fs_rig *t, const char *path);
struct fs_name rig_name(struct fs_rig *t, const char *path);

void rig_mkdir(struct fs_rig *t, const char *path);
void rig_move(struct fs_rig *t, const char *from, const char *to);
void rig_link(struct fs_rig *t, const char *from, const char *to);
void rig_remove(struct fs_rig *t, const char *path); /* With all that is below it. */
void rig_chmod(struct fs_rig *t, const char *path, uint32_t mode);

/* As a shell's `>`: makes or empties the file, writes it and closes it. */
void rig_save_bytes(struct fs_rig *t, const char *path, vv_slice content);
void rig_save(struct fs_rig *t, const char *path, const char *content);

/* Opens the file, writes into it and closes it. */
void rig_patch(struct fs_rig *t, const char *path, uint64_t offset, vv_slice bytes);

/* Sets the policy and collects. */
void rig_retain(struct fs_rig *t, const char *policy);

typedef VEC(struct file_version) version_list;

/* Newest first, resuming the listing after every `step` of them. The caller frees it. */
version_list rig_versions(struct fs_rig *t, const char *path, size_t step);

/* Adds an item to a text, after "; " unless it is the first. */
void text_add(struct buf *text, const char *format, ...) VV_PRINTF(2, 3);

/* Compares and frees. */
#define assert_text(text, wanted)                                                                  \
    do {                                                                                           \
        struct buf got = (text);                                                                   \
        buf_put_u8(&got, '\0');                                                                    \
        assert_string_equal((const char *)got.ptr, wanted);                                        \
        buf_free(&got);                                                                            \
    } while (0)
