/* .varve/shadow-copies, as Samba reads it. tests/manual has a real Samba do so. */
#include <stdio.h>
#include <unistd.h>

#include "fs/views/shadow_copies.h"
#include "tests/fs/views/shim.h"
#include "tests/fs/views/views_rig.h"

#define COPIES "d/.varve/shadow-copies"

enum {
    PAUSE_S = 3,
    HOUR_S = 3600,
    BURST_FILES = 20,
};

static struct shim *enter(struct mount_rig *rig) {
    struct shim *const shim = shim_start(rig);
    mounted_enter(rig, NULL);
    VARVE_OK("retain", ".", "all:forever", "--yes");
    assert_sys(mkdir("d", 0755));
    return shim;
}

static void snapshot(const char *name) {
    assert_sys(mkdir(path_join(".snapshots", name).text, 0755));
}

static struct names list_copies(const char *dir) {
    struct names names = names_in(dir);
    assert_in_range(names.all.len, 1, SHADOW_COPIES_MAX);
    return names;
}

/* The last of the names under which the file has that text, or NULL. */
static const char *copy_with(const char *dir, const struct names *names, const char *file,
                             const char *text) {
    for (size_t i = names->all.len; i-- > 0;) {
        FILE *const stream = fopen(path_format("%s/%s/%s", dir, names->all.at[i], file).text, "re");
        if (!stream) continue;
        char line[32];
        const bool has_text = fgets(line, sizeof line, stream) && strcmp(line, text) == 0;
        assert_sys(fclose(stream));
        if (has_text) return names->all.at[i];
    }
    return NULL;
}

static void test_snapshots_of_one_second_each_keep_a_name_through_thinning(void **state) {
    static const char *const texts[] = {"one", "two", "three"};
    struct shim *const shim = enter(*state);
    for (size_t i = 0; i < VV_COUNT(texts); i++) {
        put_text("d/f", texts[i]);
        snapshot(texts[i]);
    }
    put_text("d/f", "unnamed");
    shim_pass_time(shim, HOUR_S);
    put_text("d/f", "last");

    struct names names = list_copies(COPIES);
    const char *found[VV_COUNT(texts)];
    for (size_t i = 0; i < VV_COUNT(texts); i++)
        assert_non_null(found[i] = copy_with(COPIES, &names, "f", texts[i]));
    const char *const unnamed = copy_with(COPIES, &names, "f", "unnamed");
    assert_non_null(unnamed);

    thin_everything(*state);
    for (size_t i = 0; i < VV_COUNT(texts); i++)
        assert_text(path_format(COPIES "/%s/f", found[i]).text, texts[i]);
    assert_true(S_ISDIR(stat_of(path_join(COPIES, unnamed).text).st_mode));
    names_free(&names);
    shim_stop(shim);
}

static void test_only_sambas_names_of_past_seconds_resolve(void **state) {
    static const char *const names[] = {
        "s",
        "now",
        "@GMT-",
        "@GMT-1970.01.01-00.00.00",
        "@GMT-2001.02.30-00.00.00",
        "@GMT-2200.01.01-00.00.00",
        "@GMT-9999.12.31-23.59.59",
    };
    mounted_enter(*state, NULL);
    snapshot("s");
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_errno(access(path_join(".varve/shadow-copies", names[i]).text, F_OK), ENOENT);
    assert_true(mkdir(".varve/shadow-copies/new", 0755) < 0);
    assert_errno(access(".snapshots/new", F_OK), ENOENT);

    struct names listed = list_copies(".varve/shadow-copies");
    const struct path copy = path_join(".varve/shadow-copies", listed.all.at[0]);
    assert_errno(access(path_format("%sx", copy.text).text, F_OK), ENOENT);
    names_free(&listed);
}

static void test_symlinks_cannot_lead_out(void **state) {
    static const char *const outward[] = {"/", "..", "../d/f", "x/../../f", "x/.."};
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/..f..", "inside");
    for (size_t i = 0; i < VV_COUNT(outward); i++)
        assert_sys(symlink(outward[i], path_format("d/%zu", i).text));
    assert_sys(symlink("./..f..", "d/in"));
    snapshot("s");
    struct names names = list_copies(COPIES);
    const char *const copy = copy_with(COPIES, &names, "in", "inside");
    assert_non_null(copy);
    for (size_t i = 0; i < VV_COUNT(outward); i++) {
        assert_string_equal(link_target(path_format("d/.varve/snapshots/s/%zu", i).text).text,
                            outward[i]);
        assert_errno(access(path_format(COPIES "/%s/%zu", copy, i).text, F_OK), EACCES);
    }
    names_free(&names);
}

static void keep_busy(struct shim *shim, int rounds) {
    for (int i = 0; i < rounds; i++) {
        put_text("d/busy", path_format("%d", i).text);
        if (i % 3 == 0) snapshot(path_format("at %lld", (long long)shim->clock_offset_s).text);
        shim_pass_time(shim, PAUSE_S);
    }
}

static void test_long_list_keeps_the_last_versions_and_the_newest_snapshots(void **state) {
    struct shim *const shim = enter(*state);
    keep_busy(shim, SHADOW_COPIES_MAX / 2);
    for (int i = 0; i < BURST_FILES; i++) {
        put_text(path_format("d/%d", i).text, "good");
        shim_pass_time(shim, PAUSE_S);
    }
    for (int i = 0; i < BURST_FILES; i++) put_text(path_format("d/%d", i).text, "spoilt");
    put_text("d/doomed", "brief");
    shim_pass_time(shim, PAUSE_S);
    assert_sys(unlink("d/doomed"));
    shim_pass_time(shim, HOUR_S);
    keep_busy(shim, SHADOW_COPIES_MAX / 2);
    put_text("d/busy", "named");
    snapshot("newest");
    put_text("d/busy", "later");

    struct names names = list_copies(COPIES);
    assert_non_null(copy_with(COPIES, &names, "doomed", "brief"));
    assert_non_null(copy_with(COPIES, &names, path_format("%d", BURST_FILES - 1).text, "good"));
    assert_non_null(copy_with(COPIES, &names, "busy", "named"));
    names_free(&names);
    shim_stop(shim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_snapshots_of_one_second_each_keep_a_name_through_thinning),
        MOUNTED_TEST(test_only_sambas_names_of_past_seconds_resolve),
        MOUNTED_TEST(test_symlinks_cannot_lead_out),
        MOUNTED_TEST(test_long_list_keeps_the_last_versions_and_the_newest_snapshots),
    };
    return RUN_TESTS(tests);
}
