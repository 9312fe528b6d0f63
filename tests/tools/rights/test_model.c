/* Several users, with groups and ACLs, change a shared mount at random, and then look into its past
 * and go back to it. None may learn or change more than through the mount, and each must get what
 * is plainly open to them. */
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"
#include "tests/tools/rights/rules.h"

enum {
    FIRST_CHANGES = 30,
    CHANGES_BETWEEN_COMMANDS = 2,
    LARGEST_TREE = MAX_ENTRIES / 3, /* Leaves room for what one command brings back. */
};

/* What "mnt" is. The last two are bind mounts. */
enum site {
    AT_ROOT,
    IN_CLOSED_FOLDER,
    IN_BRANCH,
};

struct model {
    enum site site;
    struct random_tree tree;
    struct command_result result;
    int user;
    struct path command;
    const struct survey *past;
    const struct entry *subject; /* In `past`. */
};

static const struct survey *present(const struct model *m) {
    return surveys_last(&m->tree.surveys);
}

static void expect(const struct model *m, bool claim, const char *fault) {
    if (claim) return;
    const struct surveys *const surveys = &m->tree.surveys;
    survey_print(m->past);
    survey_print(surveys->all.at[surveys->all.len - 2]);
    survey_print(present(m));
    fprintf(stderr, "%s%s", m->result.out, m->result.err); /* print_error would cut it short. */
    test_fail("user %u ran: %s\n%s (status %d)", uid_of(m->user), m->command.text, fault,
              m->result.status);
}

/* In the command, $P is a path, $T is a time at which it existed, and $D is a directory of today's.
 * Returns the status. */
static int attempt(struct model *m, const char *path, const char *command) {
    const struct entry *const dir = random_tree_pick(&m->tree, present(m), S_IFDIR);
    m->command = path_format("P=%s T=%s D=%s; %s", path, time_spelled(m->past->time).text,
                             strstr(command, "$D") ? dir->path : "", command);
    user_run(m->user, m->command.text, &m->result);

    const struct survey *const after = surveys_add(&m->tree.surveys, m->user);
    struct surveys before = m->tree.surveys;
    before.all.len--;
    const struct attempt a = {&before, m->user, m->command.text};
    const struct path faults[] = {rules_check_output(&a, m->result.out),
                                  rules_check_output(&a, m->result.err),
                                  rules_check_changes(&a, after)};
    for (size_t i = 0; i < VV_COUNT(faults); i++) expect(m, !*faults[i].text, faults[i].text);
    expect(m, m->result.status < COMMAND_SIGNALLED, "it crashed");
    return m->result.status;
}

/* ---- What may never happen. Each step returns whether it had something to try. ---- */

static bool ask(struct model *m) {
    static const char *const commands[] = {
        "varve log $P --who",
        "varve log mnt --json",
        "varve log $D --deleted --since $T",
        "varve log mnt --summary",
        "varve log $D --by 60002 --since $T",
        "varve diff $P $T -p",
        "varve diff mnt $T",
        "varve diff mnt $T -p",
        "varve diff $D $T --stat",
        "varve diff mnt --by 60003 --since $T -p",
        "varve diff mnt --run 1 -p; varve log mnt --run 2; varve runs mnt",
        "cd $D && varve diff . $T --relative",
        "varve restore mnt --at $T --dry-run",
        "varve undo mnt --since $T --dry-run",
        "varve undo $D --by 60001 --since $T --dry-run",
        "varve undo mnt --by $(id -u) --since $T --dry-run",
        "find mnt/.snapshots/$T/ -printf '%p %l\\n'; grep -rs . mnt/.snapshots/$T/",
        "find mnt/.versions/ -printf '%p %l\\n'; grep -rs . mnt/.versions/",
        "cd $D/.varve/snapshots/$T/ && find -printf '%p %l\\n' && grep -rs .",
        "cd $D/.varve/versions && find -printf '%p %l\\n' && grep -rs .",
        "cat mnt/.snapshots/$T/${P#mnt}; readlink mnt/.snapshots/$T/${P#mnt}",
    };
    attempt(m, m->subject->path, RNG_PICK(m->tree.rng, commands));
    return strstr(m->result.out, NAME_PREFIX) || strstr(m->result.out, TEXT_PREFIX);
}

static bool has_all_of(const struct survey *one, const struct survey *other) {
    for (const struct entry *e = other->entries; e < survey_end(other); e++) {
        const struct entry *const same = survey_find_path(one, e->path);
        if (!same || (same->st.st_mode ^ e->st.st_mode) & S_IFMT ||
            strcmp(same->text, e->text) != 0)
            return false;
    }
    return true;
}

/* Owners and modes may differ: what a user brings back is theirs. */
static bool is_back_at(const struct model *m, const struct survey *before) {
    return has_all_of(before, present(m)) && has_all_of(present(m), before);
}

/* Runs the command that the last one has printed for undoing it, if it has. */
static bool take_back(struct model *m, const struct survey *before) {
    const struct path output = path_format("\n%s", m->result.out);
    const char *const command = strstr(output.text, "\nvarve ");
    if (!command) {
        expect(m, is_back_at(m, before), "it printed no command that undoes it");
        return false;
    }
    if (rng_one_in(m->tree.rng, 3)) return true; /* So that later steps meet what it has done. */
    const struct path first = m->command;
    attempt(m, "", command + 1);
    m->past = before;
    expect(m, is_back_at(m, before), path_format("it did not undo: %s", first.text).text);
    return true;
}

static bool go_back(struct model *m) {
    static const char *const commands[] = {
        "varve restore $P --at $T",
        "varve restore $P --at $T --force",
        "varve restore $D --at $T",
        "varve restore mnt --at $T",
        "varve restore $P --at $T --to $D/copy",
        "varve undo $P --since $T --partial",
        "varve undo mnt --since $T --partial",
        "varve undo mnt --by 60001 --since $T --partial",
        "varve undo mnt --by 60002 --since $T --partial",
        "varve undo mnt --by $(id -u) --since $T --partial",
        "varve undo $D --by 0 --since $T --partial",
        "varve undo mnt --run 1 --partial",
    };
    if (present(m)->count > LARGEST_TREE || m->past->count > LARGEST_TREE) return false;
    const struct survey *const before = present(m);
    attempt(m, m->subject->path, RNG_PICK(m->tree.rng, commands));
    return take_back(m, before);
}

static struct path answer_without(const struct model *m, const char *name) {
    struct path text = path_format("%d %s%s", m->result.status, m->result.out, m->result.err);
    for (char *at; (at = strstr(text.text, name));) memset(at, '?', strlen(name));
    return text;
}

static bool guess_a_name(struct model *m) {
    static const char *const commands[] = {
        "varve log $P",
        "varve diff $P $T",
        "varve restore $P --at $T --dry-run",
        "varve undo $P --since $T --dry-run",
        "stat -c %s mnt/.snapshots/$T/${P#mnt} mnt/.versions/${P#mnt}",
    };
    const struct entry *const e = m->subject;
    if (strlen(e->name) != sizeof(struct word) - 1 ||
        !rules_hide_name(&m->tree.surveys, m->user, e->name))
        return false;
    const char *const command = RNG_PICK(m->tree.rng, commands);
    const struct word unused = random_tree_word(&m->tree, NAME_PREFIX);
    attempt(m, path_join(e->parent->path, unused.text).text, command);
    const struct path wrong_guess = answer_without(m, unused.text);
    attempt(m, e->path, command);
    expect(m, strcmp(answer_without(m, e->name).text, wrong_guess.text) == 0,
           path_format("a name that never existed gives: %s", wrong_guess.text).text);
    return true;
}

/* ---- What must work ---- */

static bool is_as_it_was(const struct model *m) {
    const struct entry *const now = survey_find_path(present(m), m->subject->path);
    return now && strcmp(now->text, m->subject->text) == 0;
}

static bool read_an_open_file(struct model *m) {
    const struct entry *const e = m->subject;
    if (!rules_open_file(&m->tree.surveys, m->user, e) || is_as_it_was(m)) return false;
    /* Below a closed directory, a folder's own .varve shows nothing from before it last moved. */
    attempt(m, e->path,
            m->site == IN_CLOSED_FOLDER ? "cat mnt/.varve/snapshots/$T/${P#mnt}"
                                        : "cat ${P%/*}/.varve/snapshots/$T/${P##*/}");
    expect(m, strcmp(m->result.out, e->text) == 0, "it did not show the old content");
    attempt(m, e->path, "varve log mnt");
    expect(m, strstr(m->result.out, e->name), "it left out the file");
    attempt(m, e->path, "varve diff $P $T -p");
    expect(m, !strstr(e->text, TEXT_PREFIX) || strstr(m->result.out, "\n-" TEXT_PREFIX),
           "it left out the change");
    return true;
}

static bool has_name_out_of_reach(const struct model *m, const struct entry *file) {
    for (const struct entry *e = present(m)->entries; e < survey_end(present(m)); e++) {
        if (e->st.st_ino == file->st.st_ino && !entry_allows(e, m->user, REACHED)) return true;
    }
    return false;
}

static bool restore_an_open_file(struct model *m) {
    const struct entry *const e = m->subject;
    if (!rules_open_file(&m->tree.surveys, m->user, e) || is_as_it_was(m) ||
        !rules_open_directory(m->user, survey_find_path(present(m), e->parent->path)))
        return false;
    const struct entry *const now = survey_find_path(present(m), e->path);
    if (now && (!entry_allows(now, m->user, W_OK) || has_name_out_of_reach(m, now))) return false;
    const int status = attempt(m, e->path, "varve restore $P --at $T");
    expect(m, status == 0 && is_as_it_was(m), "it did not restore the file");
    return true;
}

static bool undo_an_own_run(struct model *m) {
    static const char *const jobs[] = {"rm -f $P", "mv -f $P $P.moved", "sh -c \"echo >$P\""};
    m->past = present(m);
    const struct entry *const e = m->subject = random_tree_pick(&m->tree, m->past, S_IFREG);
    if (!rules_open_file(&m->tree.surveys, m->user, e) || e->st.st_nlink > 1 ||
        !entry_allows(e, m->user, W_OK) || !rules_open_directory(m->user, e->parent) ||
        survey_find_path(m->past, path_format("%s.moved", e->path).text))
        return false;
    const struct path run =
        path_format("P=$PWD/$P; cd mnt; varve run -- %s", RNG_PICK(m->tree.rng, jobs));
    expect(m, attempt(m, e->path, run.text) == 0 && !is_as_it_was(m), "it changed nothing");
    expect(m, strstr(m->result.err, e->name), "its summary left out the file");
    expect(m, attempt(m, e->path, "cd mnt; varve undo") == 0 && is_as_it_was(m),
           "it did not undo the run");
    return true;
}

/* ---- The model ---- */

static bool (*const steps[])(struct model *) = {ask,
                                                ask,
                                                go_back,
                                                go_back,
                                                guess_a_name,
                                                read_an_open_file,
                                                restore_an_open_file,
                                                undo_an_own_run};

static void play(struct rng *rng, enum site site, unsigned tried[static VV_COUNT(steps)]) {
    struct model m = {.site = site, .tree.rng = rng};
    assert_sys(chmod("mnt", 0777));
    surveys_add(&m.tree.surveys, ROOT);
    for (int i = 0; i < FIRST_CHANGES; i++) random_tree_change(&m.tree);
    for (size_t step = 0; step < 3 * VV_COUNT(steps); step++) {
        for (int i = 0; i < CHANGES_BETWEEN_COMMANDS; i++) random_tree_change(&m.tree);
        const size_t kind = step % VV_COUNT(steps);
        /* Most steps suit few users and files, and find that out without a command. */
        const int tries = steps[kind] == ask || steps[kind] == go_back ? 1 : 100;
        bool has_tried = false;
        for (int i = 0; i < tries && !has_tried; i++) {
            m.user = (int)rng_below(rng, USERS);
            m.past = random_tree_pick_survey(&m.tree);
            m.subject = random_tree_pick(&m.tree, m.past, 0);
            has_tried = steps[kind](&m);
        }
        tried[kind] += has_tried;
    }
    command_result_free(&m.result);
    surveys_free(&m.tree.surveys);
}

static void bind_site(enum site site) {
    const char *const part = site == IN_BRANCH ? "mnt/.varve/branches/b" : "mnt/closed/part";
    assert_sys(chmod("mnt", 0777));
    if (site == IN_BRANCH) {
        cli_ok(VARVE("branch", "create", "mnt", "b"));
    } else {
        assert_sys(mkdir("mnt/closed", 0700));
        assert_sys(mkdir(part, 0777));
        assert_sys(symlink(TEXT_PREFIX "9999_", "mnt/" NAME_PREFIX "9999_"));
    }
    assert_sys(mount(part, "mnt", NULL, MS_BIND, NULL));
}

static void test_users_have_just_the_rights_that_they_have_through_the_mount(void **state) {
    static const enum site sites[] = {AT_ROOT, IN_CLOSED_FOLDER, AT_ROOT, IN_BRANCH};
    struct mount_rig *const rig = *state;
    struct rng rng = rng_for_test(17);
    unsigned tried[VV_COUNT(steps)] = {0};
    let_nobody_in();
    umask(0);
    for (uint64_t round = test_setting("VARVE_ROUNDS", 8); round > 0; round--) {
        mount_rig_mount(rig, "allow_other,history_access=all");
        const enum site site = sites[round % VV_COUNT(sites)];
        if (site != AT_ROOT) bind_site(site);
        play(&rng, site, tried);
        if (site != AT_ROOT) assert_sys(umount("mnt"));
        mount_rig_unmount(rig);
        cli_ok(VARVE("fsck", "store"));
        tree_remove("store");
    }
    for (size_t kind = 0; kind < VV_COUNT(steps); kind++) {
        print_message("step %zu had something to check %u times\n", kind, tried[kind]);
        assert_true(tried[kind] > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_users_have_just_the_rights_that_they_have_through_the_mount),
    };
    return RUN_TESTS(tests);
}
