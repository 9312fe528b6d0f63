#include <stdio.h>

#include "fs/core/acl.h"
#include "fs/undo/delegation.h"
#include "fs/views/access_cache.h"
#include "table/snapshots.h"
#include "tests/fs/undo/undo_rig.h"

static void make_special(struct fs_rig *t, const char *path, struct fs_new what) {
    struct fs_attr attr;
    assert_ok(fs_create(t->fs, rig_name(t, path), &what, &attr));
}

/* user::rw-, user:7:r--, group::---, mask::r--, other::--- */
static const uint8_t acl[] = {2, 0, 0, 0, 1, 0, 6,  0, 0, 0, 0, 0, 2, 0, 4,  0, 7, 0, 0, 0, 4, 0,
                              0, 0, 0, 0, 0, 0, 16, 0, 4, 0, 0, 0, 0, 0, 32, 0, 0, 0, 0, 0, 0, 0};

static int64_t make_project(struct fs_rig *t) {
    rig_mkdir(t, "p");
    rig_mkdir(t, "p/d");
    rig_save(t, "p/a", "one");
    rig_set_xattr(t, "p/a", "user.k", "v");
    assert_ok(fs_set_xattr(t->fs, rig_id(t, "p/a"), ACL_ACCESS_NAME, slice_of(acl, sizeof acl), 0));
    rig_save_bytes(t, "p/d/big", rig_noise(1, 300000));
    rig_patch(t, "p/d/big", VV_MIB << 20, slice_of_string("after a hole"));
    rig_link(t, "p/d/big", "p/twin");
    make_special(t, "p/d/link", (struct fs_new){.mode = S_IFLNK | 0777, .target = "../a"});
    make_special(t, "p/dev",
                 (struct fs_new){.mode = S_IFCHR | 04600, .uid = 7, .gid = 8, .rdev = 9});
    assert_ok(
        fs_set_xattr(t->fs, rig_id(t, "p/d"), ACL_DEFAULT_NAME, slice_of(acl, sizeof acl), 0));
    return fs_rig_moment(t);
}

static void test_deleted_tree_comes_back_exactly_without_new_blobs(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_remove(t, "p");
    const uint64_t blob_bytes = rig_blob_bytes(t);
    rig_restore(t, AS_IT_WAS("p", then), "+p; +p/a; +p/d; +p/d/big; +p/d/link; +p/dev; +p/twin");
    assert_int_equal(rig_blob_bytes(t), blob_bytes);
    fs_rig_cut_power(t);
    assert_restored(t, "p", "p", then);
    rig_restore(t, AS_IT_WAS("p", then), "");
}

static void damage_project(struct fs_rig *t) {
    rig_chmod(t, "p/a", 0600);
    rig_set_xattr(t, "p/a", "user.new", "v");
    rig_patch(t, "p/twin", 5, slice_of_string("changed"));
    rig_remove(t, "p/d/link");
    rig_mkdir(t, "p/d/link");
    rig_save(t, "p/d/link/x", "x");
    rig_save(t, "p/new", "new");
}

#define REPAIRS "+p/d/link; -p/d/link; -p/d/link/x; -p/new; =p/d/big; =p/twin; mp/a"

static void test_only_differences_change_and_the_undo_time_brings_them_back(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    damage_project(t);
    const uint64_t a = rig_id(t, "p/a");
    const struct fs_attr dev = fs_rig_attr(t, fs_live(rig_id(t, "p/dev")));
    const int64_t damaged = fs_rig_moment(t);

    const struct restore_result result = rig_restore(t, AS_IT_WAS("", then), REPAIRS);
    assert_restored(t, "", "", then);
    assert_int_equal(rig_id(t, "p/a"), a);
    assert_int_equal(fs_rig_attr(t, fs_live(dev.id)).ctime.tv_nsec, dev.ctime.tv_nsec);
    assert_int_equal(rig_count_inodes(t), 7);

    rig_restore(t, AS_IT_WAS("", result.undo_time), NULL);
    assert_restored(t, "", "", damaged);
}

static void test_dry_run_reports_the_same_and_commits_nothing(void **state) {
    struct fs_rig *const t = *state;
    struct restore_request request = {.path = "", .time = make_project(t), .is_dry_run = true};
    damage_project(t);
    int64_t last = varve_last_commit(t->db);
    rig_restore(t, request, REPAIRS);
    assert_int_equal(varve_last_commit(t->db), last);

    rig_remove(t, "p");
    last = varve_last_commit(t->db);
    request.path = "p/d/big";
    rig_restore(t, request, "+p; +p/d; +p/d/big");
    assert_int_equal(varve_last_commit(t->db), last);
}

static void test_missing_parents_are_made_and_undone(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_remove(t, "p");
    uint32_t undo_path_len;
    const struct restore_request request = {"p/d/big", then, .undo_path_lens = &undo_path_len};
    const struct restore_result result = rig_restore(t, request, NULL);
    assert_paths(t, VARVE_PRESENT, "p p/d p/d/big");
    assert_int_equal(undo_path_len, strlen("p"));
    rig_restore(t, AS_IT_WAS("p", result.undo_time), "-p; -p/d; -p/d/big");
}

static void test_restoring_elsewhere_leaves_the_original_and_may_go_inside_it(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_restore(t, (struct restore_request){.path = "p", .time = then, .to = "p/d/old"}, NULL);
    assert_restored(t, "p/d/old", "p", then);
    assert_int_equal(fs_rig_attr(t, fs_live(rig_id(t, "p/twin"))).nlink, 2);
}

static void test_excluded_paths_are_neither_removed_nor_made(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_remove(t, "p/d");
    rig_mkdir(t, "p/new");
    rig_save(t, "p/new/keep.o", "object");
    rig_save(t, "p/new/big", "not at d/big");
    rig_save(t, "p/a", "edited");
    const char *const globs[] = {"*.o", "d/b*", "/a/"};
    rig_restore(t,
                (struct restore_request){
                    .path = "p", .time = then, .excludes = globs, .exclude_count = VV_COUNT(globs)},
                "+p/d; +p/d/link; -p/new/big");
    assert_paths(t, VARVE_PRESENT, "p p/a p/d p/d/link p/dev p/new p/new/keep.o p/twin");
}

static void test_touch_dates_only_the_files_that_it_makes(void **state) {
    struct fs_rig *const t = *state;
    struct fs_attr attr;
    rig_save(t, "changed", "one");
    rig_save(t, "same", "one");
    assert_ok(fs_setattr(t->fs, rig_id(t, "changed"), FS_SET_MTIME, &(struct fs_attr){0}, &attr));
    const int64_t then = fs_rig_moment(t);
    rig_save(t, "changed", "two");
    rig_save(t, "same", "one");
    rig_restore(t, (struct restore_request){.path = "", .time = then, .touches = true}, "=changed");
    assert_true(fs_rig_attr(t, fs_live(rig_id(t, "changed"))).mtime.tv_sec >= attr.ctime.tv_sec);
}

static void test_hard_link_out_of_the_path_is_rejoined_but_never_changed(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_remove(t, "p/d");
    rig_restore(t, AS_IT_WAS("p/d", then), NULL);
    assert_int_equal(rig_id(t, "p/d/big"), rig_id(t, "p/twin"));

    rig_save(t, "p/twin", "edited");
    rig_restore(t, AS_IT_WAS("p/d", then), "=p/d/big");
    assert_restored(t, "p/d", "p/d", then);
    assert_content(t, fs_live(rig_id(t, "p/twin")), slice_of_string("edited"));
}

static void test_zeros_become_the_hole_that_they_were(void **state) {
    struct fs_rig *const t = *state;
    static const uint8_t zeros[FS_PAGE_BYTES];
    rig_save_bytes(t, "f", slice_of(zeros, sizeof zeros));
    fs_rig_truncate(t, rig_id(t, "f"), 2 * sizeof zeros);
    const int64_t then = fs_rig_moment(t);
    rig_save(t, "f", "");
    rig_patch(t, "f", sizeof zeros, slice_of(zeros, sizeof zeros));
    rig_restore(t, AS_IT_WAS("f", then), "=f");
    assert_restored(t, "f", "f", then);
}

static void test_open_file_keeps_its_content_and_its_writes_can_be_undone(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "old");
    const int64_t then = fs_rig_moment(t);
    const uint64_t id = rig_id(t, "f");
    assert_ok(fs_open_file(t->fs, id));
    assert_ok(fs_write(t->fs, id, 0, slice_of_string("gathered")));
    const struct restore_result result = rig_restore(t, AS_IT_WAS("f", then), "=f");
    assert_content(t, fs_live(id), slice_of_string("gathered"));
    assert_content(t, (struct fs_ref){id, result.undo_time}, slice_of_string("gathered"));
    assert_ok(fs_write(t->fs, id, 0, slice_of_string("late")));
    fs_rig_close_file(t, id);
    assert_restored(t, "f", "f", then);
    assert_int_equal(rig_count_inodes(t), 2);
}

/* Another program gets to work once the restore has begun. */
static int meddle(void *context, const struct restore_action *action) {
    struct fs_rig *const t = context;
    if (action->kind == RESTORE_SKIPPED || rig_id(t, "made")) return 0;
    rig_save(t, "made", "late");
    rig_save(t, "new/made", "late");
    rig_save(t, "edited", "late");
    rig_save(t, "missing", "late");
    assert_ok(fs_open_file(t->fs, rig_id(t, "opened")));
    fs_add_writer(t->fs, rig_id(t, "opened"));
    return 0;
}

static void test_what_others_change_during_a_restore_stays(void **state) {
    struct fs_rig *const t = *state;
    static const char *const names[] = {"edited", "missing", "opened", "quiet"};
    for (size_t i = 0; i < VV_COUNT(names); i++) rig_save(t, names[i], "old");
    const struct restore_request request = {
        .path = "", .time = fs_rig_moment(t), .visit = meddle, .context = t};
    for (size_t i = 0; i < VV_COUNT(names); i++) rig_save(t, names[i], "newer");
    rig_remove(t, "missing");
    rig_mkdir(t, "new");
    struct restore_result result;
    assert_fails_saying(restore_run(t->fs, &request, &result, &test_error), -EBUSY, "into use");

    assert_paths(t, VARVE_PRESENT, "edited made missing new new/made opened quiet");
    assert_content(t, fs_live(rig_id(t, "edited")), slice_of_string("late"));
    assert_content(t, fs_live(rig_id(t, "missing")), slice_of_string("late"));
    assert_content(t, fs_live(rig_id(t, "opened")), slice_of_string("newer"));
    assert_content(t, fs_live(rig_id(t, "quiet")), slice_of_string("old"));
    const uint64_t counts[RESTORE_ACTION_KINDS] = {[RESTORE_REPLACED] = 1, [RESTORE_SKIPPED] = 4};
    assert_memory_equal(result.counts, counts, sizeof counts);
    assert_int_equal(rig_count_inodes(t), 8);
}

static void test_step_is_taken_only_for_the_thread_that_is_known_to_be_the_command(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "text");
    struct step step = {.kind = STEP_REMOVE, .path = "f", .dir = FS_ROOT_ID};
    assert_ok(fs_getattr(t->fs, fs_live(rig_id(t, "f")), &step.expected.attr));
    struct delegation delegation;
    char staging_name[STAGING_NAME_SIZE];
    delegation_init(&delegation, t->fs);
    assert_ok(delegation_open(&delegation, &step, 1, staging_name, &test_error));
    char text[STAGING_NAME_SIZE + sizeof DELEGATION_HELLO];
    (void)snprintf(text, sizeof text, "%s" DELEGATION_HELLO, staging_name);
    const struct fs_name greeting = {FS_ROOT_ID, text};

    const pid_t outside_namespace = 0;
    const pid_t command = 7;
    const pid_t stranger = 8;
    struct fs_attr unused;
    assert_int_equal(delegation_lookup(&delegation, outside_namespace, greeting, &unused), 0);
    assert_int_equal(delegation_remove(&delegation, outside_namespace, step_name(&step)), 0);
    assert_int_equal(delegation_lookup(&delegation, command, greeting, &unused), -EISCONN);
    assert_int_equal(delegation_lookup(&delegation, stranger, greeting, &unused), 0);
    assert_int_equal(delegation_remove(&delegation, stranger, step_name(&step)), 0);
    assert_int_equal(delegation_remove(&delegation, command, step_name(&step)), 1);
    assert_int_equal(delegation_close(&delegation), 1);
    assert_int_equal(rig_id(t, "f"), 0);
    delegation_destroy(&delegation);
}

static enum membership in_no_group(void *request, gid_t group) {
    (void)request, (void)group;
    return MEMBERSHIP_NONE;
}

static int restore_as_stranger(struct fs_rig *t, struct restore_request request,
                               struct restore_result *out) {
    const struct caller caller = {.uid = 60001, .membership = in_no_group};
    const struct access_rules rules = {.fs = t->fs, .is_shared = true, .owners_may_chmod = true};
    struct user_rights user = {
        .fs = t->fs, .uid = caller.uid, .top = "", .caller = &caller, .rules = &rules};
    assert_ok(access_cache_open(&rules, caller, "", &user.cache, &test_error));
    request.user = &user;
    const int rc = restore_run(t->fs, &request, out, &test_error);
    access_cache_close(user.cache);
    return rc;
}

/* It runs once a name's step has been planned, and before that is taken. */
static int take_right_away(void *rig, const struct restore_action *action) {
    if (action->kind == RESTORE_SKIPPED) return 0;
    if (strcmp(action->path, "d/added/f") == 0) rig_chmod(rig, "d/added", 0755);
    if (strcmp(action->path, "d/deleted/f") == 0) rig_chmod(rig, "d/deleted", 0700);
    if (strcmp(action->path, "d/f") == 0) rig_chmod(rig, "d/f", 0644);
    return 0;
}

static void test_right_that_goes_while_the_plan_is_applied_stops_its_step(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"d", "d/added", "d/deleted"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) {
        rig_mkdir(t, dirs[i]);
        rig_chmod(t, dirs[i], 0777);
    }
    rig_chmod(t, "", 0755);
    rig_save(t, "d/deleted/f", "old");
    rig_save(t, "d/f", "old");
    rig_chmod(t, "d/f", 0666);
    const int64_t then = fs_rig_moment(t);
    rig_remove(t, "d/deleted/f");
    rig_save(t, "d/added/f", "new");
    rig_patch(t, "d/f", 0, slice_of_string("new"));
    const uint64_t file = rig_id(t, "d/f");

    struct restore_result result;
    const struct restore_request request = {
        .path = "d", .time = then, .is_forced = true, .visit = take_right_away, .context = t};
    assert_int_equal(restore_as_stranger(t, request, &result), RESTORE_DENIED);
    assert_int_equal(result.denied, 3);
    assert_false(restore_has_changed(&result));
    assert_int_not_equal(rig_id(t, "d/added/f"), 0);
    assert_int_equal(rig_id(t, "d/deleted/f"), 0);
    assert_int_equal(rig_id(t, "d/f"), file);
}

/* It stands for a command that stalls, and then leaves its step to the daemon. */
static int relabel(void *rig, struct step *steps, size_t count, vv_error *err) {
    (void)steps, (void)count, (void)err;
    rig_set_xattr(rig, "d", "security.label", "shut");
    return 0;
}

static void test_step_of_a_user_keeps_an_attribute_that_root_has_set_meanwhile(void **state) {
    struct fs_rig *const t = *state;
    rig_chmod(t, "", 0755);
    rig_mkdir(t, "d");
    rig_chmod(t, "d", 0777);
    rig_set_xattr(t, "d", "security.label", "open");
    const int64_t then = fs_rig_moment(t);
    rig_set_xattr(t, "d", "user.k", "v");
    struct restore_result result;
    const struct restore_request request = {.path = "d", .time = then, .delegate = {relabel, t}};
    assert_ok(restore_as_stranger(t, request, &result));
    assert_int_equal(result.counts[RESTORE_SKIPPED], 1);
    char label[8] = "";
    (void)fs_get_xattr(t->fs, fs_live(rig_id(t, "d")), "security.label", label, sizeof label - 1);
    assert_string_equal(label, "shut");
}

static void test_undo_time_is_kept_for_a_day_and_no_longer(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "f", "old");
    const struct restore_request request = {
        .path = "f", .time = fs_rig_moment(t), .undo_name = SNAPSHOTS_UNDO_PREFIX "1"};
    assert_ok(varve_snapshot_create(t->db, "mine", request.time, NULL, &test_error));
    rig_save(t, "f", "new");
    mem_env_pass_time(t->env, 7 * VV_NS_PER_DAY);
    const int64_t undo_time = rig_restore(t, request, "=f").undo_time;

    mem_env_pass_time(t->env, VV_NS_PER_DAY);
    fs_rig_reopen(t);
    rig_retain(t, "all:0");
    assert_int_equal(varve_readable_before(t->db, NULL, undo_time), undo_time);
    mem_env_pass_time(t->env, 2 * VV_NS_PER_HOUR);
    rig_retain(t, "all:0");
    int64_t time;
    assert_int_equal(varve_snapshot_find(t->db, request.undo_name, &time, &test_error), 0);
    assert_int_equal(varve_snapshot_find(t->db, "mine", &time, &test_error), 1);
    rig_retain(t, "all:0");
    assert_int_not_equal(varve_readable_before(t->db, NULL, undo_time), undo_time);
}

static int try_restore(struct fs_rig *t, const char *path, int64_t time, const char *to) {
    struct restore_result result;
    const struct restore_request request = {.path = path, .time = time, .to = to};
    return restore_run(t->fs, &request, &result, &test_error);
}

static void test_bad_requests_change_nothing(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_project(t);
    rig_mkdir_without_history(t, "build");
    const int64_t last = varve_last_commit(t->db);
    assert_fails_saying(try_restore(t, "typo", then, NULL), -ENOENT, "did not exist");
    assert_fails_saying(try_restore(t, "typo", then, "p"), -ENOENT, "did not exist");
    assert_fails(try_restore(t, "typo", then, ""), -ENOENT);
    assert_fails_saying(try_restore(t, "p/a", then, "no/a"), -ENOENT, "/no:");
    assert_fails(try_restore(t, "p/a", then, "p/d"), -EISDIR);
    assert_fails(try_restore(t, "p/a", then, ""), -EISDIR);
    assert_fails(try_restore(t, "p/d", then, "p/a"), -ENOTDIR);
    assert_fails(try_restore(t, "p/d", then, "p/a/d"), -ENOTDIR);
    assert_fails(try_restore(t, "p/a", then, "build/a"), -EXDEV);
    assert_fails_saying(try_restore(t, "build/a", then, NULL), -EXDEV, "keeps no history");
    assert_fails(try_restore(t, "p/a", then, ".snapshots"), -EPERM);
    assert_fails(try_restore(t, "p/../p", then, NULL), -EINVAL);
    assert_fails(try_restore(t, "p", then, "q//r"), -EINVAL);
    assert_fails(try_restore(t, "p", then + VV_NS_PER_DAY, NULL), -ERANGE);
    assert_int_equal(varve_last_commit(t->db), last);
    rig_retain(t, "all:0");
    assert_fails(try_restore(t, "p", then, NULL), -ERANGE);
}

/* A cache of names and attributes that, like the kernel's, forgets only what it is told to. */
struct cache {
    struct fs_rig *rig;
    tree_dump known;
    bool has_lost_name[16];
    bool has_lost_attr[16];
};

static void forget(void *context, const struct undo_notice *notice) {
    struct cache *const c = context;
    struct fs_attr attr;
    (void)fs_getattr(c->rig->fs, fs_live(notice->id), &attr); /* Hangs if it is locked. */
    for (size_t i = 0; i < c->known.len; i++) {
        const char *const slash = strrchr(c->known.at[i].path, '/');
        if (notice->kind == UNDO_INODE_CHANGED)
            c->has_lost_attr[i] |= c->known.at[i].attr.id == notice->id;
        else
            c->has_lost_name[i] |=
                strcmp(slash ? slash + 1 : c->known.at[i].path, notice->name) == 0;
    }
}

static void test_listener_hears_of_all_that_a_cache_would_have_wrong(void **state) {
    struct fs_rig *const t = *state;
    struct restore_request request = {.path = "", .time = make_project(t)};
    damage_project(t);
    struct cache c = {.rig = t, .known = tree_dump_of(t, "", VARVE_PRESENT)};
    request.listener = (struct undo_listener){.notify = forget, .context = &c};
    rig_restore(t, request, REPAIRS);
    for (size_t i = 0; i < c.known.len; i++) {
        const struct figure *const old = &c.known.at[i];
        struct fs_attr now;
        const bool is_same = fs_getattr(t->fs, fs_live(old->attr.id), &now) == 0 &&
                             now.ctime.tv_nsec == old->attr.ctime.tv_nsec;
        assert_int_equal(c.has_lost_attr[i], !is_same);
        assert_int_equal(c.has_lost_name[i], rig_id(t, old->path) != old->attr.id);
    }
    VEC_FREE(&c.known);
}

enum {
    WIDE_FILES = 700 /* Several batches, and more than a page of a listing. */
};

static int64_t make_and_remove_wide_tree(struct fs_rig *t) {
    rig_mkdir(t, "w");
    rig_mkdir(t, "w/d");
    rig_save(t, "outside", "linked");
    for (unsigned i = 0; i < WIDE_FILES; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "w/d/file-%u", i);
        if (i % 100 == 0)
            rig_link(t, "outside", path);
        else
            rig_save_bytes(t, path, rig_noise(i, 3000));
    }
    const int64_t then = fs_rig_moment(t);
    rig_remove(t, "w");
    fs_rig_reopen(t);
    return then;
}

static void test_crash_or_failure_leaves_the_whole_tree_or_none(void **state) {
    struct fs_rig *const t = *state;
    const int64_t then = make_and_remove_wide_tree(t);
    unsigned failures = 0;
    for (uint64_t call = 1;; call += 1 + call / 2) {
        test_silence_log();
        mem_env_fail_call(t->env, call, failures % 2 ? MEM_FAULT_POWER_CUT : MEM_FAULT_ENOSPC);
        struct restore_result result;
        const int rc = restore_run(t->fs, &AS_IT_WAS("w", then), &result, &test_error);
        assert_true(result.counts[RESTORE_CREATED] == 0 ||
                    result.counts[RESTORE_CREATED] == WIDE_FILES + 2);
        (void)mem_env_disarm(t->env);
        fs_rig_kill(t);
        if (rig_id(t, "w") || rc == 0) break;
        failures++;
        assert_paths(t, VARVE_PRESENT, "outside");
        assert_int_equal(rig_count_inodes(t), 2);
    }
    assert_true(failures > 5);
    assert_restored(t, "w", "w", then);
}

static int cancel_late(void *context, const struct restore_action *action) {
    (void)action;
    return ++*(unsigned *)context < WIDE_FILES ? 0 : -EINTR;
}

static void test_cancelled_restore_leaves_nothing_behind(void **state) {
    struct fs_rig *const t = *state;
    unsigned actions = 0;
    const struct restore_request request = {.path = "w",
                                            .time = make_and_remove_wide_tree(t),
                                            .visit = cancel_late,
                                            .context = &actions};
    struct restore_result result;
    assert_fails(restore_run(t->fs, &request, &result, &test_error), -EINTR);
    assert_paths(t, VARVE_PRESENT, "outside");
    assert_int_equal(rig_count_inodes(t), 2);

    /* No path ever led to those copies, but a purge must find them. */
    assert_non_null(mem_env_search(t->env, rig_noise(1, 64)));
    rig_purge(t, "w", "file outside");
    for (unsigned i = 1; i < WIDE_FILES; i += 50)
        assert_null(mem_env_search(t->env, rig_noise(i, 64)));
    assert_paths(t, request.time, "outside");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_deleted_tree_comes_back_exactly_without_new_blobs),
        FS_TEST(test_only_differences_change_and_the_undo_time_brings_them_back),
        FS_TEST(test_dry_run_reports_the_same_and_commits_nothing),
        FS_TEST(test_missing_parents_are_made_and_undone),
        FS_TEST(test_restoring_elsewhere_leaves_the_original_and_may_go_inside_it),
        FS_TEST(test_excluded_paths_are_neither_removed_nor_made),
        FS_TEST(test_touch_dates_only_the_files_that_it_makes),
        FS_TEST(test_hard_link_out_of_the_path_is_rejoined_but_never_changed),
        FS_TEST(test_zeros_become_the_hole_that_they_were),
        FS_TEST(test_open_file_keeps_its_content_and_its_writes_can_be_undone),
        FS_TEST(test_what_others_change_during_a_restore_stays),
        FS_TEST(test_step_is_taken_only_for_the_thread_that_is_known_to_be_the_command),
        FS_TEST(test_right_that_goes_while_the_plan_is_applied_stops_its_step),
        FS_TEST(test_step_of_a_user_keeps_an_attribute_that_root_has_set_meanwhile),
        FS_TEST(test_undo_time_is_kept_for_a_day_and_no_longer),
        FS_TEST(test_bad_requests_change_nothing),
        FS_TEST(test_listener_hears_of_all_that_a_cache_would_have_wrong),
        FS_TEST(test_crash_or_failure_leaves_the_whole_tree_or_none),
        FS_TEST(test_cancelled_restore_leaves_nothing_behind),
    };
    return RUN_TESTS(tests);
}
