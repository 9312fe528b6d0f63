/* The filesystem, unmounted, on an in-memory disk. Any failure fails the test. */
#pragma once

#include "fs/core/actors.h"
#include "fs/core/fs.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

struct fs_rig {
    struct env *env;
    struct varve *db;
    struct fs *fs;
};

/* cmocka fixtures whose state is an open struct fs_rig. */
int fs_rig_setup(void **state);
int fs_rig_teardown(void **state);

#define FS_TEST(test) cmocka_unit_test_setup_teardown(test, fs_rig_setup, fs_rig_teardown)

#define IN_ROOT(name) ((struct fs_name){FS_ROOT_ID, name})

void fs_rig_reopen(struct fs_rig *t);

/* Reopens as after the death of the process, or after a power cut that loses all it may. */
void fs_rig_kill(struct fs_rig *t);
void fs_rig_cut_power(struct fs_rig *t);

/* Commits buffered writes, and returns a time that shows the present as it is now. */
int64_t fs_rig_moment(struct fs_rig *t);

/* Makes this thread act as that user, in that run or with 0 in none. `programs` has the program
 * and those above it, with spaces between. actors_begin_run and actors_end_run make runs. */
void fs_rig_act_as(uint32_t uid, const char *programs, uint32_t run);

/* These return the new inode's id. The file is left open. */
uint64_t fs_rig_mkdir(struct fs_rig *t, struct fs_name name);
uint64_t fs_rig_create(struct fs_rig *t, struct fs_name name, const char *content);

void fs_rig_close_file(struct fs_rig *t, uint64_t id);
void fs_rig_truncate(struct fs_rig *t, uint64_t id, uint64_t size);
struct fs_attr fs_rig_attr(struct fs_rig *t, struct fs_ref file);
void assert_content(struct fs_rig *t, struct fs_ref file, vv_slice wanted);

/* How many cells of the present an inode has in the families that `families` selects. */
size_t fs_rig_count_cells(struct fs_rig *t, uint64_t id, uint64_t families);
