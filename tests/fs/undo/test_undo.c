/* An undo's conflicts, and what it does where history is lacking or something goes wrong.
 * test_undo_model.c has the cases that merge cleanly. */
#include <stdio.h>

#include "tests/fs/undo/undo_rig.h"

#define PARTIAL(number) ((struct undo_request){.who.run = (number), .how.is_partial = true})

static void test_each_kind_of_conflict_is_named_and_stops_everything(void **state) {
    struct fs_rig *const t = *state;
    static const char *const files[] = {"lines", "mode", "deleted", "moved", "taken", "clean"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old\n");
    rig_save_bytes(t, "binary", slice_of("\0\n1\n2\n3\n4\n", 10));
    static const char *const dirs[] = {"gone", "outer", "outer/inner"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    rig_save(t, "gone/f", "old\n");

    const uint32_t run = rig_begin_run(t);
    rig_save(t, "lines", "ours\n");
    rig_patch(t, "binary", 2, slice_of_string("x"));
    rig_chmod(t, "mode", 0600);
    rig_save(t, "deleted", "ours\n");
    rig_save(t, "made", "ours\n");
    rig_move(t, "moved", "moved2");
    rig_remove(t, "taken");
    rig_remove(t, "gone/f");
    rig_move(t, "outer/inner", "inner");
    rig_save(t, "clean", "ours\n");
    rig_end_run(t, run);
    rig_save(t, "lines", "theirs\n");
    rig_patch(t, "binary", 8, slice_of_string("y"));
    rig_chmod(t, "mode", 0666);
    rig_remove(t, "deleted");
    rig_save(t, "made", "theirs\n");
    rig_move(t, "moved2", "moved3");
    rig_save(t, "taken", "theirs\n");
    rig_remove(t, "gone");
    rig_move(t, "outer", "inner/outer");

    static const char conflicts[] =
        "binary:content; deleted:deleted; gone/f:no_parent; inner:loop; lines:lines; made:changed; "
        "mode:attribute; moved3:moved; taken:name_taken";
    tree_dump before = tree_dump_of(t, "", VARVE_PRESENT);
    assert_int_equal(rig_undo(t, OF_RUN(run), conflicts).merged.run, 0);
    tree_dump after = tree_dump_of(t, "", VARVE_PRESENT);
    assert_alike(&after, &before);
    const struct undo_result result = rig_undo(t, PARTIAL(run), conflicts);
    assert_int_equal(result.merged.counts[MERGE_REPLACED], 1);
    assert_string_equal(rig_read(t, "clean"), "old\n");
    assert_string_equal(rig_read(t, "lines"), "theirs\n");
    VEC_FREE(&before);
    VEC_FREE(&after);
}

static void test_program_that_others_have_rewritten_gets_no_privileges_back(void **state) {
    struct fs_rig *const t = *state;
    static const char *const files[] = {"capable", "data", "marked", "setgid", "setuid"};
    static const uint32_t modes[] = {0755, 02644, 04755, 02755, 04755};
    for (size_t i = 0; i < VV_COUNT(files); i++) {
        rig_save(t, files[i], "old\n");
        rig_chmod(t, files[i], modes[i]);
    }
    rig_set_xattr(t, "capable", FS_CAPABILITY_NAME, "all");
    const uint32_t run = rig_begin_run(t);
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_chmod(t, files[i], 0777);
    assert_ok(fs_remove_xattr(t->fs, rig_id(t, "capable"), FS_CAPABILITY_NAME));
    rig_end_run(t, run);
    for (size_t i = 0; i < VV_COUNT(files); i++)
        if (strcmp(files[i], "marked") != 0) rig_save(t, files[i], "theirs\n");
    rig_set_xattr(t, "marked", "user.a", "1");
    const struct undo_result result =
        rig_undo(t, PARTIAL(run), "capable:attribute; setgid:attribute; setuid:attribute");
    assert_int_equal(result.merged.counts[MERGE_ATTRIBUTES], 2);
}

static void test_paths_narrow_it_and_bring_their_parents_back(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/a", "a");
    rig_save(t, "d/b", "b");
    rig_save(t, "c", "c");
    const uint32_t run = rig_begin_run(t);
    rig_remove(t, "d");
    rig_move(t, "c", "e");
    rig_save(t, "new", "");
    rig_end_run(t, run);
    struct undo_request request = {.who.run = run,
                                   .paths = (const char *[]){"d/a", "c"},
                                   .path_count = 2,
                                   .how.is_dry_run = true};
    assert_int_equal(rig_undo(t, request, "A d; A d/a; R c").merged.run, 0);
    request.how.is_dry_run = false;
    rig_undo(t, request, "");
    assert_paths(t, VARVE_PRESENT, "c d d/a new");
    rig_undo(t, OF_RUN(run), "");
    assert_paths(t, VARVE_PRESENT, "c d d/a d/b");
    assert_int_equal(rig_undo(t, OF_RUN(run), "").merged.run, 0);
}

static void test_runs_can_be_undone_from_the_last_to_the_first(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "old", "0\n");
    const uint32_t first = rig_begin_run(t);
    rig_mkdir(t, "d");
    rig_save(t, "d/made", "1\n");
    rig_move(t, "old", "d/moved");
    rig_save(t, "d/moved", "1\n");
    rig_end_run(t, first);
    const uint32_t second = rig_begin_run(t);
    rig_remove(t, "d");
    rig_end_run(t, second);
    rig_undo(t, OF_RUN(second), "");
    rig_undo(t, OF_RUN(first), "");
    assert_paths(t, VARVE_PRESENT, "old");
    assert_string_equal(rig_read(t, "old"), "0\n");
}

static void test_backup_is_left_but_a_rotated_log_is_followed(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "notes", "1\n2\n3\n");
    rig_save(t, "log", "1\n");
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "notes", "bad\n2\n3\n");
    rig_save(t, "log", "1\nbad\n");
    rig_end_run(t, run);
    rig_move(t, "notes", "notes~");
    rig_save(t, "notes", "bad\n2\nthree\n");
    rig_move(t, "log", "log.1");
    rig_save(t, "log", "new\n");
    rig_undo(t, OF_RUN(run), "");
    assert_string_equal(rig_read(t, "notes"), "1\n2\nthree\n");
    assert_string_equal(rig_read(t, "notes~"), "bad\n2\n3\n");
    assert_string_equal(rig_read(t, "log.1"), "1\n");
    assert_string_equal(rig_read(t, "log"), "new\n");
}

static void save_by_rename(struct fs_rig *t, const char *path, const char *text) {
    rig_save(t, "tmp", text);
    rig_move(t, "tmp", path);
}

static void test_file_is_followed_through_each_way_of_saving_it(void **state) {
    struct fs_rig *const t = *state;
    static const char *const files[] = {"elsewhere", "linked", "removed", "snapped", "twice"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "1\n2\n3\n");
    rig_mkdir(t, "backups");
    const uint32_t run = rig_begin_run(t);
    for (size_t i = 0; i < VV_COUNT(files); i++) save_by_rename(t, files[i], "bad\n2\n3\n");
    rig_end_run(t, run);

    static const char edited[] = "bad\n2\nthree\n";
    rig_move(t, "elsewhere", "backups/!home!elsewhere.~1~");
    rig_save(t, "elsewhere", edited);
    rig_link(t, "linked", "linked~");
    save_by_rename(t, "linked", edited);
    rig_save(t, "tmp", edited);
    fs_rig_act_as(2, "rm", 0);
    rig_remove(t, "removed");
    fs_rig_act_as(2, "mv", 0);
    rig_move(t, "tmp", "removed");
    rig_link(t, "snapped", "backups/snapped");
    rig_save(t, "snapped", edited);
    save_by_rename(t, "twice", edited);
    rig_link(t, "twice", "backups/twice");

    rig_undo(t, PARTIAL(run), "backups/snapped:changed");
    for (size_t i = 0; i < VV_COUNT(files); i++)
        assert_string_equal(rig_read(t, files[i]), "1\n2\nthree\n");
    assert_string_equal(rig_read(t, "linked~"), "bad\n2\n3\n");
    assert_string_equal(rig_read(t, "backups/twice"), edited);
}

static void test_saved_file_with_a_later_link_gets_its_attributes_once(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/f", "old");
    rig_chmod(t, "d/f", 0600);
    const uint32_t run = rig_begin_run(t);
    rig_chmod(t, "d/f", 0666);
    fs_rig_act_as(2, "editor", 0);
    save_by_rename(t, "d/f", "theirs");
    rig_chmod(t, "d/f", 0666);
    rig_link(t, "d/f", "link");
    fs_rig_act_as(1, "script", run);
    rig_chmod(t, "d/f", 0777);
    rig_end_run(t, run);
    assert_int_equal(rig_undo(t, OF_RUN(run), "").merged.counts[MERGE_ATTRIBUTES], 1);
    assert_int_equal(fs_rig_attr(t, fs_live(rig_id(t, "link"))).mode & ALLPERMS, 0600);
}

static void test_edit_through_a_chosen_link_never_loses_its_last_name(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "gone");
    static const char *const files[] = {"a", "b", "gone/c"};
    static const char *const links[] = {"a1", "b1", "c1"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old");
    const uint32_t run = rig_begin_run(t);
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_link(t, files[i], links[i]);
    rig_link(t, "a", "a2");
    rig_link(t, "b", "b2");
    save_by_rename(t, "b2", "ours");
    rig_remove(t, "b");
    rig_remove(t, "gone/c");
    rig_end_run(t, run);
    rig_remove(t, "a");
    rig_remove(t, "gone");
    for (size_t i = 0; i < VV_COUNT(links); i++) rig_save(t, links[i], "theirs");

    rig_undo(t, (struct undo_request){.who.run = run, .paths = &links[1], .path_count = 1},
             "b1:changed");
    rig_undo(t, PARTIAL(run), "a1:changed; a2:changed; c1:changed; gone/c:no_parent");
    assert_paths(t, VARVE_PRESENT, "a1 a2 b c1");
    assert_string_equal(rig_read(t, "b"), "theirs");
}

static void test_link_that_comes_back_is_not_taken_for_a_change_meanwhile(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "f", "1\n2\n3\n");
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "f", "bad\n2\n3\n");
    fs_rig_act_as(2, "editor", 0);
    save_by_rename(t, "f", "bad\n2\nthree\n");
    rig_link(t, "f", "d/link");
    fs_rig_act_as(1, "script", run);
    rig_remove(t, "d");
    rig_end_run(t, run);
    rig_undo(t, OF_RUN(run), "");
    assert_string_equal(rig_read(t, "f"), "1\n2\nthree\n");
    assert_paths(t, VARVE_PRESENT, "d d/link f");
}

static void test_their_link_to_a_made_file_is_a_conflict_also_once_it_is_saved(void **state) {
    struct fs_rig *const t = *state;
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "made", "ours");
    fs_rig_act_as(2, "editor", 0);
    rig_link(t, "made", "link");
    fs_rig_act_as(1, "script", run);
    save_by_rename(t, "link", "ours again");
    rig_end_run(t, run);
    rig_move(t, "link", "kept");
    rig_undo(t, PARTIAL(run), "kept:changed");
    assert_paths(t, VARVE_PRESENT, "kept");
}

static void test_merged_text_may_span_chunks(void **state) {
    struct fs_rig *const t = *state;
    static char text[100001];
    for (size_t i = 0; i < 10000; i++) (void)snprintf(text + 10 * i, 11, "%09zu\n", i);
    rig_save(t, "f", text);
    const uint32_t run = rig_begin_run(t);
    rig_patch(t, "f", 0, slice_of_string("x"));
    rig_end_run(t, run);
    rig_patch(t, "f", 99990, slice_of_string("y"));
    rig_undo(t, OF_RUN(run), "");
    text[99990] = 'y';
    assert_string_equal(rig_read(t, "f"), text);
}

static void test_changes_after_the_exit_go_only_when_asked_for(void **state) {
    struct fs_rig *const t = *state;
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "during", "");
    rig_end_run(t, run);
    fs_rig_act_as(1, "daemon", run);
    rig_save(t, "after", "");
    fs_rig_act_as(1, "varve", 0);
    assert_true(rig_undo(t, OF_RUN(run), "").has_after_exit);
    assert_paths(t, VARVE_PRESENT, "after");
    rig_undo(t, (struct undo_request){.who = {.run = run, .after_exit = true}}, "");
    assert_paths(t, VARVE_PRESENT, "");
}

static void test_times_alone_choose_everybody_between_them(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "before", "");
    struct undo_request request = {.who.since = fs_rig_moment(t)};
    rig_save(t, "between", "");
    request.who.until = fs_rig_moment(t);
    rig_save(t, "after", "");
    rig_undo(t, request, "");
    assert_paths(t, VARVE_PRESENT, "after before");
}

/* ---- Lost history ---- */

static void test_thinned_changes_are_conflicts(void **state) {
    struct fs_rig *const t = *state;
    rig_save(t, "changed", "old");
    rig_save(t, "deleted", "old");
    int64_t kept;
    assert_ok(varve_snapshot_create(t->db, "s", fs_rig_moment(t), &kept, &test_error));
    rig_save(t, "changed", "theirs");
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "changed", "ours");
    rig_remove(t, "deleted");
    rig_end_run(t, run);
    rig_retain(t, "all:0");
    assert_int_equal(
        rig_undo(t, PARTIAL(run), ":thinned; changed:thinned; deleted:thinned").merged.run, 0);

    /* From a kept time on, it does not matter who did what; and the undo keeps what it needs. */
    const struct undo_result undone = rig_undo(t, (struct undo_request){.who.since = kept}, "");
    assert_string_equal(rig_read(t, "changed"), "old");
    rig_save(t, "later", "");
    rig_retain(t, "all:0");
    rig_undo(t, OF_RUN(undone.merged.run), "");
    assert_paths(t, VARVE_PRESENT, "changed later");
    assert_string_equal(rig_read(t, "changed"), "ours");
}

static void test_purge_is_a_conflict_only_if_it_took_a_chosen_change(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir(t, "d");
    rig_save(t, "d/secret", "1");
    rig_save(t, "d/unrelated", "2");
    rig_save(t, "d/plain", "3");
    const uint32_t run = rig_begin_run(t);
    rig_remove(t, "d/secret");
    rig_remove(t, "d/plain");
    rig_end_run(t, run);
    rig_purge(t, "d/unrelated", NULL);
    rig_undo(t, (struct undo_request){.who.run = run, .how.is_dry_run = true},
             "A d/plain; A d/secret");
    rig_purge(t, "d/secret", NULL);
    rig_undo(t, PARTIAL(run), "d:purged");
    assert_paths(t, VARVE_PRESENT, "d d/plain");
}

static void test_directory_without_history_keeps_what_it_holds(void **state) {
    struct fs_rig *const t = *state;
    const uint32_t run = rig_begin_run(t);
    rig_mkdir(t, "d");
    rig_mkdir_without_history(t, "d/cache");
    rig_mkdir_without_history(t, "empty");
    rig_save(t, "d/cache/f", "only copy");
    rig_end_run(t, run);
    rig_undo(t, OF_RUN(run), "");
    assert_string_equal(rig_read(t, "d/cache/f"), "only copy");
    assert_int_equal(rig_id(t, "empty"), 0);
}

static void test_directory_gets_its_mark_back_only_by_coming_back(void **state) {
    struct fs_rig *const t = *state;
    rig_mkdir_without_history(t, "remade");
    rig_mkdir(t, "marked");
    rig_set_xattr(t, "marked", "user.a", "1");
    rig_set_xattr(t, "marked", "user.z", "1");
    const uint32_t run = rig_begin_run(t);
    rig_remove(t, "remade");
    rig_mkdir(t, "remade");
    rig_save(t, "remade/f", "ours");
    rig_set_xattr(t, "marked", FS_HISTORY_NAME, FS_HISTORY_OFF);
    rig_set_xattr(t, "marked", "user.z", "2");
    rig_save(t, "marked/f", "only copy");
    rig_end_run(t, run);
    const struct undo_result undone = rig_undo(t, OF_RUN(run), "");
    assert_int_equal(undone.merged.counts[MERGE_ATTRIBUTES], 1);
    const struct fs_attr remade = fs_rig_attr(t, fs_live(rig_id(t, "remade")));
    assert_false(fs_holds_history(&remade));
    assert_string_equal(rig_read(t, "marked/f"), "only copy");
    assert_int_equal(rig_undo(t, OF_RUN(run), "").merged.run, 0);
    rig_undo(t, OF_RUN(undone.merged.run), "");
    assert_string_equal(rig_read(t, "remade/f"), "ours");
}

/* ---- Units ---- */

#define DATABASE(text) slice_of("SQLite format 3\0" text, 15 + sizeof(text))
#define JOURNAL(text) slice_of("\0" text, sizeof(text))

static void test_data_directory_and_database_are_left_whole(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"pg", "pg/base", "pg/global"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    static const char *const files[] = {"pg/PG_VERSION", "pg/base/1", "pg/base/2", "plain"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old");
    rig_save_bytes(t, "db", DATABASE("old"));
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "pg/base/1", "ours");
    rig_patch(t, "db", 16, slice_of_string("new"));
    rig_save(t, "plain", "ours");
    rig_end_run(t, run);
    rig_undo(t, (struct undo_request){.who.run = run, .how.is_dry_run = true},
             "M db; M pg/base/1; M plain");
    rig_save(t, "pg/base/2", "theirs");
    rig_save_bytes(t, "db-wal", JOURNAL("frames"));
    rig_undo(t, PARTIAL(run), "db:unit; pg:unit");
    assert_string_equal(rig_read(t, "pg/base/1"), "ours");
    assert_string_equal(rig_read(t, "plain"), "old");
}

static void test_unit_is_not_mixed_into_a_directory_that_others_have_made_anew(void **state) {
    struct fs_rig *const t = *state;
    static const char *const dirs[] = {"app",   "app/.git",   "app/data",
                                       "stays", "stays/.git", "stays/.git/refs"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++) rig_mkdir(t, dirs[i]);
    static const char *const files[] = {"app/.git/old", "app/data/plain", "stays/.git/refs/old"};
    for (size_t i = 0; i < VV_COUNT(files); i++) rig_save(t, files[i], "old");
    rig_save_bytes(t, "app/data/db", DATABASE("old"));
    rig_save_bytes(t, "app/data/db-wal", JOURNAL("old"));
    const uint32_t run = rig_begin_run(t);
    rig_remove(t, "app");
    rig_remove(t, "stays/.git/refs");
    rig_end_run(t, run);
    for (size_t i = 0; i < VV_COUNT(dirs); i++)
        if (!rig_id(t, dirs[i])) rig_mkdir(t, dirs[i]);
    rig_save_bytes(t, "app/data/db", DATABASE("new"));
    rig_undo(t, PARTIAL(run), "app/.git:unit; app/data/db:unit; stays/.git:unit");
    assert_paths(t, VARVE_PRESENT,
                 "app app/.git app/data app/data/db app/data/plain stays stays/.git "
                 "stays/.git/refs");
}

static void test_their_transaction_in_a_log_that_has_gone_keeps_the_database(void **state) {
    struct fs_rig *const t = *state;
    rig_save_bytes(t, "db", DATABASE("old"));
    const uint32_t run = rig_begin_run(t);
    rig_save_bytes(t, "db-wal", JOURNAL("ours"));
    fs_rig_act_as(2, "editor", 0);
    rig_save_bytes(t, "db-wal", JOURNAL("ours, theirs"));
    fs_rig_act_as(1, "script", run);
    rig_save_bytes(t, "db", DATABASE("ours, theirs"));
    rig_remove(t, "db-wal");
    rig_end_run(t, run);
    assert_int_equal(rig_undo(t, PARTIAL(run), "db:unit").merged.run, 0);
}

static void test_transaction_that_they_have_checkpointed_is_a_conflict(void **state) {
    struct fs_rig *const t = *state;
    static const char *const databases[] = {"deleted", "emptied", "only-read", "untouched"};
    for (size_t i = 0; i < VV_COUNT(databases); i++)
        rig_save_bytes(t, databases[i], DATABASE("old"));
    rig_save(t, "emptied-wal", "");
    const uint32_t run = rig_begin_run(t);
    static const char *const logs[] = {"deleted-wal", "emptied-wal", "untouched-wal"};
    for (size_t i = 0; i < VV_COUNT(logs); i++) rig_save_bytes(t, logs[i], JOURNAL("new"));
    rig_save(t, "only-read-wal", "");
    rig_end_run(t, run);
    rig_save_bytes(t, "only-read-wal", JOURNAL("new"));
    for (size_t i = 0; i < 3; i++) rig_save_bytes(t, databases[i], DATABASE("new"));
    rig_remove(t, "deleted-wal");
    rig_save(t, "emptied-wal", "");
    rig_remove(t, "only-read-wal");
    rig_undo(t, PARTIAL(run), "deleted:unit; emptied:unit");
    assert_int_equal(rig_id(t, "untouched-wal"), 0);
    assert_int_equal(rig_undo(t, PARTIAL(run), "deleted:unit; emptied:unit").merged.run, 0);
}

/* ---- Things that go wrong ---- */

static int interfere(void *context, struct step *steps, size_t count, vv_error *err) {
    (void)steps, (void)count, (void)err;
    struct fs_rig *const t = context;
    if (rig_id(t, "deleted")) return 0;
    const struct actor planner = *actor_current();
    fs_rig_act_as(2, "editor", 0);
    static const char *const paths[] = {"changed", "made", "deleted", "moved"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) rig_save(t, paths[i], "meanwhile");
    actor_set_current(&planner);
    return 0;
}

static void test_change_between_plan_and_step_is_never_overwritten(void **state) {
    struct fs_rig *const t = *state;
    static const char *const paths[] = {"changed", "deleted", "moved", "quiet"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) rig_save(t, paths[i], "old");
    const uint32_t run = rig_begin_run(t);
    rig_save(t, "changed", "ours");
    rig_save(t, "made", "ours");
    rig_save(t, "quiet", "ours");
    rig_remove(t, "deleted");
    rig_move(t, "moved", "moved2");
    rig_end_run(t, run);
    rig_undo(t, (struct undo_request){.who.run = run, .how.delegate = {interfere, t}},
             "changed:meanwhile; deleted:meanwhile; made:meanwhile; moved:meanwhile");
    assert_paths(t, VARVE_PRESENT, "changed deleted made moved moved2 quiet");
    for (size_t i = 0; i < 3; i++) assert_string_equal(rig_read(t, paths[i]), "meanwhile");
    assert_string_equal(rig_read(t, "quiet"), "old");
}

/* Makes that I/O call of an undo fail, and kills the filesystem afterwards. Returns whether the
 * undo got that far, and counts it if it was then cut short between two changes. */
static bool try_failing_call(struct fs_rig *t, uint64_t call, unsigned *cut_short) {
    rig_mkdir(t, "d");
    static const char *const paths[] = {"d/1", "d/2", "a", "b", "changed"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) rig_save_bytes(t, paths[i], rig_noise(i, 9000));
    tree_dump old = tree_dump_of(t, "", VARVE_PRESENT);
    const uint32_t run = rig_begin_run(t);
    rig_remove(t, "d");
    rig_move(t, "a", "c");
    rig_move(t, "b", "a");
    rig_move(t, "c", "b");
    rig_save(t, "changed", "ours");
    rig_save(t, "made", "ours");
    rig_end_run(t, run);
    tree_dump ours = tree_dump_of(t, "", VARVE_PRESENT);
    assert_ok(varve_sync(t->db, &test_error));

    test_silence_log();
    mem_env_fail_call(t->env, call, call % 2 ? MEM_FAULT_ENOSPC : MEM_FAULT_SHORT_WRITE);
    struct undo_result result;
    const int rc = rig_try_undo(t, OF_RUN(run), &result);
    const bool has_struck = mem_env_disarm(t->env);
    assert_true(has_struck || rc == 0);
    fs_rig_kill(t);
    if (merge_has_changed(&result.merged)) rig_undo(t, OF_RUN(result.merged.run), "");
    *cut_short +=
        rc < 0 && merge_has_changed(&result.merged) && result.merged.counts[MERGE_REPLACED] == 0;

    tree_dump undone = tree_dump_of(t, "", VARVE_PRESENT);
    assert_alike_but_for_times(&undone, &ours);
    assert_int_equal(rig_count_inodes(t), ours.len);
    rig_undo(t, OF_RUN(run), "");
    tree_dump redone = tree_dump_of(t, "", VARVE_PRESENT);
    assert_alike_but_for_times(&redone, &old);
    VEC_FREE(&old);
    VEC_FREE(&ours);
    VEC_FREE(&undone);
    VEC_FREE(&redone);
    return has_struck;
}

static void test_undo_that_a_full_disk_cuts_short_can_be_undone_and_tried_again(void **state) {
    unsigned cut_short = 0;
    for (uint64_t call = 1; try_failing_call(*state, call, &cut_short); call++) {
        assert_int_equal(fs_rig_teardown(state), 0);
        assert_int_equal(fs_rig_setup(state), 0);
    }
    assert_true(cut_short > 2);
}

static void test_tree_of_any_depth_comes_back_and_goes_again(void **state) {
    enum {
        DEPTH = 3000
    };
    struct fs_rig *const t = *state;
    static uint64_t dirs[DEPTH + 1] = {FS_ROOT_ID};
    for (size_t i = 0; i < DEPTH; i++)
        dirs[i + 1] = fs_rig_mkdir(t, (struct fs_name){dirs[i], "d"});
    const uint32_t run = rig_begin_run(t);
    for (size_t i = DEPTH; i-- > 0;) assert_ok(fs_rmdir(t->fs, (struct fs_name){dirs[i], "d"}));
    rig_end_run(t, run);
    const struct undo_result undone = rig_undo(t, OF_RUN(run), "");
    assert_int_equal(undone.merged.counts[MERGE_CREATED], DEPTH);
    assert_int_equal(rig_undo(t, OF_RUN(run), "").merged.run, 0);
    assert_int_equal(rig_undo(t, OF_RUN(undone.merged.run), "").merged.counts[MERGE_REMOVED],
                     DEPTH);
    assert_paths(t, VARVE_PRESENT, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_each_kind_of_conflict_is_named_and_stops_everything),
        FS_TEST(test_program_that_others_have_rewritten_gets_no_privileges_back),
        FS_TEST(test_paths_narrow_it_and_bring_their_parents_back),
        FS_TEST(test_runs_can_be_undone_from_the_last_to_the_first),
        FS_TEST(test_backup_is_left_but_a_rotated_log_is_followed),
        FS_TEST(test_file_is_followed_through_each_way_of_saving_it),
        FS_TEST(test_saved_file_with_a_later_link_gets_its_attributes_once),
        FS_TEST(test_edit_through_a_chosen_link_never_loses_its_last_name),
        FS_TEST(test_link_that_comes_back_is_not_taken_for_a_change_meanwhile),
        FS_TEST(test_their_link_to_a_made_file_is_a_conflict_also_once_it_is_saved),
        FS_TEST(test_merged_text_may_span_chunks),
        FS_TEST(test_changes_after_the_exit_go_only_when_asked_for),
        FS_TEST(test_times_alone_choose_everybody_between_them),
        FS_TEST(test_thinned_changes_are_conflicts),
        FS_TEST(test_purge_is_a_conflict_only_if_it_took_a_chosen_change),
        FS_TEST(test_directory_without_history_keeps_what_it_holds),
        FS_TEST(test_directory_gets_its_mark_back_only_by_coming_back),
        FS_TEST(test_data_directory_and_database_are_left_whole),
        FS_TEST(test_unit_is_not_mixed_into_a_directory_that_others_have_made_anew),
        FS_TEST(test_their_transaction_in_a_log_that_has_gone_keeps_the_database),
        FS_TEST(test_transaction_that_they_have_checkpointed_is_a_conflict),
        FS_TEST(test_change_between_plan_and_step_is_never_overwritten),
        FS_TEST(test_undo_that_a_full_disk_cuts_short_can_be_undone_and_tried_again),
        FS_TEST(test_tree_of_any_depth_comes_back_and_goes_again),
    };
    return RUN_TESTS(tests);
}
