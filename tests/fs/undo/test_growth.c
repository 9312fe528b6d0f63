/* Every command that reads history, on trees that are large in one way each. Work is counted in the
 * cells that are asked of the store, so the results do not depend on the machine. */
#include <inttypes.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>

#include "base/cancel.h"
#include "fs/core/acl.h"
#include "fs/history/diff.h"
#include "fs/history/dir_moments.h"
#include "fs/history/log.h"
#include "fs/history/usage.h"
#include "fs/history/who_diff.h"
#include "fs/views/access_cache.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/undo_rig.h"
#include "tests/support/numbered.h"

#define TOP "top"

enum {
    FACTOR = 4,      /* Between the two sizes. */
    MOST_GROWTH = 6, /* Of the work. If it were quadratic, it would be 16. */
    SLACK_READS = 200,
    LEAST_READS_TO_CANCEL = 4000,
    OTHER_USER = 60001,
};

/* ---- Shapes. Each makes something of size n in a directory. ---- */

#define NAME_IN(dir, number) ((struct fs_name){dir, numbered("n", number).text})

static uint64_t add_file(struct fs_rig *t, struct fs_name name) {
    const uint64_t id = fs_rig_create(t, name, "the same in each file");
    fs_rig_close_file(t, id);
    return id;
}

static void rename_often(struct fs_rig *t, uint64_t dir, unsigned n) {
    for (unsigned i = 0; i < n; i++)
        assert_ok(fs_rename(t->fs, NAME_IN(dir, i % 2), NAME_IN(dir, !(i % 2)), FS_RENAME_REPLACE));
}

static void many_names(struct fs_rig *t, uint64_t dir, unsigned n) {
    for (unsigned i = 0; i < n; i++) add_file(t, NAME_IN(dir, i));
}

static void many_versions(struct fs_rig *t, uint64_t dir, unsigned n) {
    const uint64_t id = add_file(t, NAME_IN(dir, 0));
    for (unsigned i = 0; i < n; i++) rig_overwrite(t, id, i, 0, 100);
}

static void many_replacements(struct fs_rig *t, uint64_t dir, unsigned n) {
    for (unsigned i = 0; i < n; i++) {
        add_file(t, NAME_IN(dir, 1));
        assert_ok(fs_rename(t->fs, NAME_IN(dir, 1), NAME_IN(dir, 0), FS_RENAME_REPLACE));
    }
}

static void many_renames(struct fs_rig *t, uint64_t dir, unsigned n) {
    add_file(t, NAME_IN(dir, 0));
    rename_often(t, dir, n);
}

static void many_renames_of_many_names(struct fs_rig *t, uint64_t dir, unsigned n) {
    many_names(t, fs_rig_mkdir(t, NAME_IN(dir, 0)), n);
    rename_often(t, dir, n);
}

static void many_hard_links(struct fs_rig *t, uint64_t dir, unsigned n) {
    const uint64_t id = add_file(t, NAME_IN(dir, 0));
    struct fs_attr attr;
    for (unsigned i = 1; i < n; i++) assert_ok(fs_link(t->fs, id, NAME_IN(dir, i), &attr));
}

static void many_xattrs(struct fs_rig *t, uint64_t dir, unsigned n) {
    const uint64_t id = add_file(t, NAME_IN(dir, 0));
    for (unsigned i = 0; i < n; i++)
        assert_ok(fs_set_xattr(t->fs, id, numbered("user.", i).text, slice_of_string("value"), 0));
}

static void many_directories_at_one_path(struct fs_rig *t, uint64_t dir, unsigned n) {
    for (unsigned i = 0; i < n; i++) {
        const uint64_t below = fs_rig_mkdir(t, NAME_IN(dir, 0));
        add_file(t, NAME_IN(below, i));
        rig_remove(t, TOP "/n0");
    }
}

static void many_levels(struct fs_rig *t, uint64_t dir, unsigned n) {
    for (unsigned i = 0; i < n; i++) {
        add_file(t, NAME_IN(dir, 1));
        dir = fs_rig_mkdir(t, NAME_IN(dir, 0));
    }
}

/* A purge must keep all of these, and report them. */
static void many_levels_moved_out(struct fs_rig *t, uint64_t dir, unsigned n) {
    many_levels(t, dir, n);
    rig_move(t, TOP "/n0", "elsewhere");
}

static void many_levels_of_copies(struct fs_rig *t, uint64_t dir, unsigned n) {
    add_file(t, NAME_IN(dir, 0));
    many_levels(t, fs_rig_mkdir(t, IN_ROOT("elsewhere")), n);
}

/* For another user, each level is checked at several times, and also where it is now. */
static void many_levels_moved_and_given_acls(struct fs_rig *t, uint64_t dir, unsigned n) {
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{POSIX_ACL_XATTR_VERSION},
             {{ACL_USER_OBJ, 7, 0},
              {ACL_USER, 5, OTHER_USER},
              {ACL_GROUP_OBJ, 5, 0},
              {ACL_MASK, 5, 0},
              {ACL_OTHER, 5, 0}}};
    many_levels(t, dir, n);
    rig_move(t, TOP "/n0", TOP "/n2");
    struct fs_attr level = {.id = rig_id(t, TOP "/n2")};
    do {
        assert_ok(fs_set_xattr(t->fs, level.id, ACL_ACCESS_NAME, slice_of(&acl, sizeof acl), 0));
    } while (fs_lookup(t->fs, fs_live(level.id), "n0", &level) == 0);
}

/* ---- Commands ---- */

struct history {
    struct fs_rig *rig;
    int64_t empty; /* The times before the shape, and after it. */
    int64_t full;
    bool is_huge; /* The larger size is in the thousands. */
};

static int ignore_usage(void *context, const struct held_name *child,
                        const struct path_usage *usage) {
    (void)context, (void)child, (void)usage;
    return 0;
}

static int ignore_difference(void *context, const struct diff_entry *difference) {
    (void)context, (void)difference;
    return 0;
}

static int ignore_event(void *context, const struct log_event *event) {
    (void)context, (void)event;
    return 0;
}

static int ignore_version(void *context, const struct file_version *version) {
    (void)context, (void)version;
    return 0;
}

static int ignore_name(void *context, const struct held_name *name) {
    (void)context, (void)name;
    return 0;
}

static int ignore_loss(void *context, const char *path, bool is_directory) {
    (void)context, (void)path, (void)is_directory;
    return 0;
}

static int ignore_moment(void *context, int64_t time) {
    (void)context, (void)time;
    return 0;
}

static int run_moments(const struct history *h) {
    struct dir_past past;
    int rc = dir_past_open(rows_of(h->rig), rig_id(h->rig, TOP), &past, &test_error);
    if (rc > 0) rc = dir_moments_list(&past, 1000, ignore_moment, NULL, &test_error);
    dir_past_close(&past);
    return rc;
}

static int run_du(const struct history *h) {
    struct path_usage total;
    return history_usage(rows_of(h->rig), TOP, &total, ignore_usage, NULL, &test_error);
}

static int run_diff(const struct history *h) {
    const struct diff_request request = {.path = "", .visit = ignore_difference};
    return history_diff(rows_of(h->rig), &request, h->empty, h->full, &test_error);
}

static int run_log(const struct history *h) {
    const struct log_request request = {.path = "", .visit = ignore_event};
    return history_log(rows_of(h->rig), &request, &test_error);
}

static enum membership is_in_no_group(void *request, gid_t group) {
    (void)request, (void)group;
    return MEMBERSHIP_NONE;
}

static int run_as_other_user(const struct history *h) {
    const struct access_rules rules = {h->rig->fs, .is_shared = true};
    const struct caller caller = {.uid = OTHER_USER, .membership = is_in_no_group};
    struct access_cache *cache = NULL;
    assert_ok(access_cache_open(&rules, caller, "", &cache, &test_error));
    const struct visibility visibility = access_cache_visibility(cache);
    const struct rows *const rows = rows_of(h->rig);
    const struct log_request log = {"", .visit = ignore_event, .visibility = visibility};
    const struct diff_request diff = {"", .visit = ignore_difference, .visibility = visibility};
    int rc = history_log(rows, &log, &test_error);
    if (rc == 0) rc = history_diff(rows, &diff, h->empty, h->full, &test_error);
    /* It builds each path several times, which is slow at a depth of thousands. */
    if (rc == 0 && !h->is_huge)
        rc = history_diff_who(rows, &diff, &(struct who){.since = h->empty}, NULL, &test_error);
    access_cache_close(cache);
    return rc;
}

static int run_versions(const struct history *h) {
    const struct rows *const rows = rows_of(h->rig);
    int rc = file_version_list(rows, TOP "/n0", 0, ignore_version, NULL, &test_error);
    if (rc == 0) rc = late_version_list(rows, TOP "/n0", ignore_version, NULL, &test_error);
    if (rc < 0) return rc;
    return history_list_names(rows, TOP "/n0", FS_COOKIE_START, ignore_name, NULL, &test_error);
}

static int run_fsck(const struct history *h) {
    struct told told = {0};
    const int outcome = fsck_run_online(h->rig->db, told_anew(&told), &test_error);
    if (outcome >= 0) assert_outcome(&told, outcome, FSCK_CLEAN);
    told_free(&told);
    return outcome;
}

static int restore_to(const struct history *h, int64_t time, bool is_dry_run) {
    const struct restore_request request = {.path = TOP, .time = time, .is_dry_run = is_dry_run};
    return restore_run(h->rig->fs, &request, &(struct restore_result){0}, &test_error);
}

static int plan_removal(const struct history *h) {
    return restore_to(h, h->empty, true);
}

static int plan_return(const struct history *h) {
    return restore_to(h, h->full, true);
}

static int run_removal(const struct history *h) {
    return restore_to(h, h->empty, false);
}

static int run_return(const struct history *h) {
    return restore_to(h, h->full, false);
}

static int plan_purge(const struct history *h) {
    const struct purge_request request = {.path = TOP, .preview = ignore_loss};
    return purge_run(h->rig->fs, &request, &(struct purge_result){0}, &test_error);
}

static int run_purge(const struct history *h) {
    const struct purge_request request = {.path = TOP};
    return purge_run(h->rig->fs, &request, &(struct purge_result){0}, &test_error);
}

/* In the order in which they run, each on what those before it have left. */
static const struct command {
    const char *name;
    int (*run)(const struct history *h);
    bool changes;
} commands[] = {
    {"du", run_du, false},
    {"diff", run_diff, false},
    {"log", run_log, false},
    {"another user's log and diffs", run_as_other_user, false},
    {"versions", run_versions, false},
    {"moments", run_moments, false},
    {"fsck", run_fsck, false},
    {"plan of a restore that changes nothing", plan_return, false},
    {"plan of a restore that removes it", plan_removal, false},
    {"dry run of a purge", plan_purge, false},
    {"restore that removes it", run_removal, true},
    {"du once it is removed", run_du, false},
    {"log once it is removed", run_log, false},
    {"fsck once it is removed", run_fsck, false},
    {"plan of a restore that brings it back", plan_return, false},
    {"restore that brings it back", run_return, true},
    {"purge", run_purge, true},
    {"fsck after the purge", run_fsck, false},
};

/* ---- Counting ---- */

static _Atomic uint64_t reads;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(varve_get) __real_varve_get, __wrap_varve_get;
__typeof__(varve_scan_next) __real_varve_scan_next, __wrap_varve_scan_next;

int __wrap_varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                     struct varve_cell **out, vv_error *err) {
    reads++;
    return __real_varve_get(table, column, as_of, out, err);
}

int __wrap_varve_scan_next(struct varve_scan *scan, struct varve_cell *out, vv_error *err) {
    reads++;
    return __real_varve_scan_next(scan, out, err);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct watch {
    uint64_t last;    /* The count of reads when the command last asked whether to go on. */
    uint64_t longest; /* The most that it has read without asking. */
    uint64_t limit;   /* It is cancelled once the count has passed this. */
};

static const char *probe(void *context) {
    struct watch *const w = context;
    const uint64_t now = reads;
    w->longest = VV_MAX(w->longest, now - w->last);
    w->last = now;
    return now > w->limit ? "the test has had enough" : NULL;
}

static int run_watched(const struct history *h, const struct command *command, struct watch *w) {
    cancel_begin(probe, w);
    const int rc = command->run(h);
    cancel_end();
    probe(w);
    return rc;
}

static uint64_t count_work(const struct history *h, const struct command *command) {
    const uint64_t start = reads;
    struct watch w = {.last = start, .limit = UINT64_MAX};
    assert_ok(run_watched(h, command, &w));
    const uint64_t work = w.last - start;
    if (command->changes || work < LEAST_READS_TO_CANCEL) return work;

    w.limit = w.last + work / 4;
    assert_fails(run_watched(h, command, &w), -ECANCELED);
    if (w.longest > work / 4)
        fail_msg("%s cannot be cancelled for %" PRIu64 " reads", command->name, w.longest);
    return work;
}

struct shape {
    void (*make)(struct fs_rig *t, uint64_t dir, unsigned n);
    unsigned size; /* The larger of the two. */
};

static void measure(const struct shape *shape, unsigned n, uint64_t work[VV_COUNT(commands)]) {
    struct history h = {.is_huge = shape->size > 1000};
    fs_rig_setup((void **)&h.rig);
    const uint64_t top = fs_rig_mkdir(h.rig, IN_ROOT(TOP));
    h.empty = fs_rig_moment(h.rig);
    shape->make(h.rig, top, n);
    h.full = fs_rig_moment(h.rig);
    for (size_t i = 0; i < VV_COUNT(commands); i++) {
        work[i] = count_work(&h, &commands[i]);
    }
    assert_paths(h.rig, h.empty, "");
    assert_ok(fs_rig_teardown((void **)&h.rig));
}

static void test_work_grows_with_the_size_and_can_be_cancelled(void **state) {
    const struct shape *const shape = *state;
    uint64_t small[VV_COUNT(commands)];
    uint64_t large[VV_COUNT(commands)];
    measure(shape, shape->size / FACTOR, small);
    measure(shape, shape->size, large);
    unsigned misses = 0;
    for (size_t i = 0; i < VV_COUNT(commands); i++) {
        if (large[i] <= MOST_GROWTH * small[i] + SLACK_READS) continue;
        print_error("%s: %" PRIu64 " reads, then %" PRIu64 "\n", commands[i].name, small[i],
                    large[i]);
        misses++;
    }
    assert_int_equal(misses, 0);
}

#define SHAPE_TEST(make, size)                                                                     \
    {                                                                                              \
        .name = "test_work_grows_no_faster_than_" #make,                                           \
        .test_func = test_work_grows_with_the_size_and_can_be_cancelled,                           \
        .initial_state = &(struct shape){make, size},                                              \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        SHAPE_TEST(many_names, 600),
        SHAPE_TEST(many_versions, 600),
        SHAPE_TEST(many_replacements, 600),
        SHAPE_TEST(many_renames, 600),
        SHAPE_TEST(many_renames_of_many_names, 200),
        SHAPE_TEST(many_hard_links, 600),
        SHAPE_TEST(many_xattrs, 600),
        SHAPE_TEST(many_directories_at_one_path, 2000),
        SHAPE_TEST(many_levels, 2100),
        SHAPE_TEST(many_levels_moved_out, 400),
        SHAPE_TEST(many_levels_of_copies, 400),
        SHAPE_TEST(many_levels_moved_and_given_acls, 200),
    };
    return RUN_TESTS(tests);
}
