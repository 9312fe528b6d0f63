/* Undos, restores and purges, with what they report as text. */
#pragma once

#include "fs/undo/purge.h"
#include "fs/undo/restore.h"
#include "fs/undo/undo.h"
#include "tests/fs/undo/tree_dump.h"

struct item {
    char text[TREE_DUMP_MAX_PATH];
};

typedef VEC(struct item) item_list;

int rig_add_item(item_list *items, const char *prefix, const char *path);
void rig_check_items(item_list *items, const char *wanted); /* As below. Frees them. */
struct merge_listener rig_merge_listener(item_list *items); /* Which may be NULL. */

/* These assert the report, unless `wanted` is NULL: its items sorted, with "; " between two. An
 * action reads "+path", with one of + - = m ! for its kind. A holder reads "file path", "copy
 * path", either with "old " in front, or "was path". What a purge would take reads "-path". */
struct restore_result rig_restore(struct fs_rig *t, struct restore_request request,
                                  const char *wanted);
struct purge_result rig_purge(struct fs_rig *t, const char *path, const char *wanted);
struct purge_result rig_preview_purge(struct fs_rig *t, const char *path, const char *wanted);

/* Likewise. A conflict reads "path:kind", with the kind's name in lower case. The undo must succeed
 * but for those. */
struct undo_result rig_undo(struct fs_rig *t, struct undo_request request, const char *wanted);

/* Returns the outcome, whatever it is. */
int rig_try_undo(struct fs_rig *t, struct undo_request request, struct undo_result *out);

#define OF_RUN(number) ((struct undo_request){.who.run = (number)})

/* The thread acts in the run until it ends, and from then on as another user's editor. */
uint32_t rig_begin_run(struct fs_rig *t);
void rig_end_run(struct fs_rig *t, uint32_t run);

/* A regular file's content, which is good until the next call. */
const char *rig_read(struct fs_rig *t, const char *path);

#define AS_IT_WAS(where, when) ((struct restore_request){.path = (where), .time = (when)})

void rig_set_xattr(struct fs_rig *t, const char *path, const char *name, const char *value);
void rig_mkdir_without_history(struct fs_rig *t, const char *path);

/* Bytes that do not compress, the same for the same seed. Valid until the next call. */
vv_slice rig_noise(uint64_t seed, size_t len);

/* In both tables, of the present. */
size_t rig_count_inodes(struct fs_rig *t);
uint64_t rig_blob_bytes(struct fs_rig *t);
