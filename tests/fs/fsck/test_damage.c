/* Flips, truncates and deletes random files of a store, and compares all that it shows, before and
 * after a repair, with what it showed. VARVE_ROUNDS sets how many. */
#include <stdio.h>

#include "table/embedded.h"
#include "tests/fs/fsck/sample.h"

enum {
    USUAL_ROUNDS = 25
};

enum tally {
    TALLY_HARMLESS,
    TALLY_SHORTER_LOG, /* As a power cut leaves it. */
    TALLY_REPORTED,
    TALLY_DID_NOT_OPEN,
    TALLY_FAILED_READS,
    TALLY_WHOLLY_REPAIRED,
    TALLY_MOVED,
    TALLIES,
};

struct trial {
    const struct sample *sample;
    struct fs_rig rig;
    char harm[128];
    bool is_log_harmed;
    struct told found;
    struct told repaired;
    size_t failures; /* Of reads. */
    size_t differences;
    VEC(bool) was_read; /* Rightly, before the repair: each item of each moment in turn. */
};

static void do_harm(struct trial *t, struct rng *rng) {
    struct env *const env = t->rig.env;
    size_t count = 0;
    while (mem_env_name(env, count)) count++;
    /* Half of the time the chance goes by size, as that of a bad sector does. */
    size_t index = rng_below(rng, count);
    if (rng_one_in(rng, 2)) {
        uint64_t byte = rng_below(rng, mem_env_stored_bytes(env));
        for (index = 0;
             index + 1 < count && byte >= mem_env_content(env, mem_env_name(env, index))->len;
             index++)
            byte -= mem_env_content(env, mem_env_name(env, index))->len;
    }
    const char *const name = mem_env_name(env, index);
    struct buf *const bytes = mem_env_content(env, name);
    const size_t at = rng_below(rng, bytes->len);
    const uint32_t how = rng_below(rng, 3);
    static const char *const words[] = {"flip", "truncation", "deletion"};
    snprintf(t->harm, sizeof t->harm, "%s of %s at %zu", words[how], name, at);
    t->is_log_harmed = strstr(name, ".log") != NULL && how != 2;
    if (how == 0) bytes->ptr[at] ^= (uint8_t)rng_between(rng, 1, UINT8_MAX);
    if (how == 1) bytes->len = at;
    if (how == 2) assert_ok(env->ops->remove(env, name, &test_error));
}

static bool open_rig(struct fs_rig *rig, bool read_only) {
    const struct varve_options options = {.read_only = read_only};
    if (embedded_open(rig->env, &options, EMBEDDED_INLINE, &rig->db, &test_error) == 0 &&
        fs_open(rig->db, &rig->fs, &test_error) == 0)
        return true;
    vv_error ignored;
    assert_ok(varve_close(rig->db, &ignored));
    rig->db = NULL;
    return false;
}

static bool is_same(const struct reading *a, const struct reading *b) {
    return a->id == b->id && a->mode == b->mode && a->content == b->content &&
           a->xattrs == b->xattrs;
}

static _Noreturn void fail_item(struct trial *t, const struct item *item, int64_t time, int rc,
                                const char *why) {
    test_fail("%s: '%s' in '%s' as of %lld gave %d: %s%.1500s", t->harm, item->name, item->dir_name,
              (long long)time, rc, why, told_text(&t->repaired));
}

/* A file may go back to an earlier version when commits are lost, but to nothing that it never was.
 */
static void assert_is_a_version(struct trial *t, const struct item *item, int rc,
                                const struct reading *got) {
    if (rc == 0 && !S_ISDIR(got->mode) && !sample_has_version(t->sample, got))
        fail_item(t, item, VARVE_PRESENT, rc, "bytes that it never had");
}

static void judge_damaged(struct trial *t, const struct item *item, int64_t time, int rc,
                          const struct reading *got) {
    if (rc == -EIO) return;
    const bool is_after_log = time == VARVE_PRESENT || time > varve_last_commit(t->rig.db);
    if (!t->is_log_harmed || !is_after_log) fail_item(t, item, time, rc, "wrong before the repair");
    assert_is_a_version(t, item, rc, got);
}

static bool names(const struct told *told, const char *name, int64_t time) {
    for (const struct told_path *p = told->paths.at; p && p < told->paths.at + told->paths.len;
         p++) {
        const char *const last = strrchr(p->path, '/');
        const bool has_time = time == VARVE_PRESENT
                                  ? p->times.until == VARVE_FOREVER
                                  : p->times.from <= time && time < p->times.until;
        if (last && has_time && strcmp(last + 1, name) == 0) return true;
    }
    return false;
}

static void judge_repaired(struct trial *t, const struct item *item, int64_t time, int rc,
                           const struct reading *got) {
    const struct told *const told = &t->repaired;
    const bool is_present = time == VARVE_PRESENT;
    if (!is_present && rc != -EIO) fail_item(t, item, time, rc, "the past has changed");
    if (told->commits_lost_from && (is_present || time >= told->commits_lost_from)) {
        assert_is_a_version(t, item, rc, got);
        return;
    }
    /* A listing changes with its names, which are judged by themselves. */
    if (S_ISDIR(item->reading.mode) && (rc == 0 || !is_present) && told->paths.len > 0) return;
    if (!names(told, item->name, time) && (is_present || !names(told, item->dir_name, time)))
        fail_item(t, item, time, rc, "it was not reported");
    /* With its attributes a file may lose a change of size that touched nothing but a hole. */
    if (rc == 0 && (got->id != item->reading.id || got->trimmed != item->reading.trimmed))
        fail_item(t, item, time, rc, "other bytes under its name");
    if (rc != 0 && rc != -EIO && !(rc == -ENOENT && told_has(told, FSCK_MOVED)))
        fail_item(t, item, time, rc, "it has vanished");
}

typedef void judge(struct trial *t, const struct item *item, int64_t time, int rc,
                   const struct reading *got);

static void compare_all(struct trial *t, judge *on_difference) {
    t->failures = t->differences = 0;
    size_t place = 0;
    for (size_t i = 0; i < SAMPLE_MOMENTS; i++) {
        const int64_t time = t->sample->moments[i].time;
        for (size_t j = 0; j < t->sample->moments[i].items.len; j++) {
            const struct item *const item = &t->sample->moments[i].items.at[j];
            struct reading got = {0};
            const int rc = sample_read(t->rig.fs, item, time, &got);
            const bool is_right = rc == 0 && is_same(&got, &item->reading);
            if (on_difference == judge_damaged) assert_true(VEC_PUSH(&t->was_read, is_right));
            const bool was_right = place < t->was_read.len && t->was_read.at[place++];
            if (is_right) continue;
            /* A listing of the present changes with its names, which are judged by themselves. */
            if (was_right && !(rc == 0 && time == VARVE_PRESENT && S_ISDIR(got.mode)))
                fail_item(t, item, time, rc, "it could be read before the repair");
            ++*(rc == -EIO ? &t->failures : &t->differences);
            on_difference(t, item, time, rc, &got);
        }
    }
}

struct listing {
    const struct trial *trial;
    size_t strangers;
};

static bool count_stranger(void *context, const struct fs_entry *entry) {
    struct listing *l = context;
    const struct sample *const s = l->trial->sample;
    bool is_known = entry->name[0] != 'n';
    for (size_t i = 0; !is_known && i < s->moments[SAMPLE_MOMENTS - 1].items.len; i++)
        is_known = strcmp(s->moments[SAMPLE_MOMENTS - 1].items.at[i].name, entry->name) == 0;
    l->strangers += !is_known;
    return true;
}

static void assert_no_deleted_name_is_back(struct trial *t) {
    struct listing l = {.trial = t};
    for (size_t i = 0; i < t->sample->moments[SAMPLE_MOMENTS - 1].items.len; i++) {
        const struct reading *const dir =
            &t->sample->moments[SAMPLE_MOMENTS - 1].items.at[i].reading;
        if (S_ISDIR(dir->mode))
            assert_int_equal(
                fs_list(t->rig.fs, fs_live(dir->id), FS_COOKIE_START, count_stranger, &l), 0);
    }
    if (l.strangers && !t->repaired.commits_lost_from)
        test_fail("%s: deleted names are back:%s", t->harm, told_text(&t->repaired));
}

/* What a repair leaves must also bear writing, compaction and collection. */
static void assert_lives_on(struct trial *t) {
    rig_write_file(&t->rig, IN_ROOT("after"), 1, FS_CHUNK_BYTES);
    assert_ok(varve_retention_set(t->rig.db, NULL, &(struct varve_policy){0}, &test_error));
    assert_ok(varve_gc(t->rig.db, NULL, &test_error));
    assert_open_is_clean(&t->rig);
}

static void run_trial(struct trial *t, size_t tallies[static TALLIES]) {
    const bool opens = open_rig(&t->rig, true);
    if (opens) compare_all(t, judge_damaged);
    if (opens) rig_close(&t->rig);
    const int outcome =
        fsck_run_offline(t->rig.env, SLICE_EMPTY, told_anew(&t->found), &test_error);
    if (outcome < 0) test_fail("%s: %s", t->harm, test_error.msg);
    if (outcome == FSCK_CLEAN) {
        if (!opens || t->failures) test_fail("%s went unnoticed", t->harm);
        tallies[t->differences ? TALLY_SHORTER_LOG : TALLY_HARMLESS]++;
        return;
    }
    tallies[TALLY_REPORTED]++;
    tallies[TALLY_DID_NOT_OPEN] += !opens;
    tallies[TALLY_FAILED_READS] += t->failures > 0;

    assert_repairs(t->rig.env, &t->repaired);
    if (!open_rig(&t->rig, false)) test_fail("%s: %s", t->harm, test_error.msg);
    compare_all(t, judge_repaired);
    assert_no_deleted_name_is_back(t);
    tallies[TALLY_WHOLLY_REPAIRED] += t->failures + t->differences == 0;
    tallies[TALLY_MOVED] += told_has(&t->repaired, FSCK_MOVED);
    assert_lives_on(t);
    rig_close(&t->rig);
}

static void test_damage_is_reported_and_never_gives_wrong_bytes(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    struct sample sample = {0};
    size_t tallies[TALLIES] = {0};
    sample_make(&sample, &rng);
    const uint64_t rounds = test_setting("VARVE_ROUNDS", USUAL_ROUNDS);
    for (uint64_t round = 0; round < rounds; round++) {
        struct trial t = {&sample,
                          .rig.env = mem_env_clone(round % 2 ? sample.crashed : sample.closed)};
        do_harm(&t, &rng);
        run_trial(&t, tallies);
        VEC_FREE(&t.was_read);
        told_free(&t.found);
        told_free(&t.repaired);
        mem_env_free(t.rig.env);
    }
    sample_free(&sample);
    print_message("harmless %zu, shorter log %zu, reported %zu: did not open %zu, failed reads "
                  "%zu, wholly repaired %zu, moved files %zu\n",
                  tallies[TALLY_HARMLESS], tallies[TALLY_SHORTER_LOG], tallies[TALLY_REPORTED],
                  tallies[TALLY_DID_NOT_OPEN], tallies[TALLY_FAILED_READS],
                  tallies[TALLY_WHOLLY_REPAIRED], tallies[TALLY_MOVED]);
    assert_true(tallies[TALLY_REPORTED] > 0);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_damage_is_reported_and_never_gives_wrong_bytes),
    };
    return RUN_TESTS(tests);
}
