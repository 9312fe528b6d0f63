/* Random changes to names: beside a list of names, and from several threads at once. */
#include <pthread.h>
#include <stdlib.h>

#include "fs/core/rows.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

enum {
    MAX_NAMES = 200,
    MAX_PAST = 6,
    THREADS = 4,
};

static const char *const spellings[] = {"a", "b", "c", "d"};

enum op_kind {
    OP_CREATE,
    OP_MKDIR,
    OP_UNLINK,
    OP_RMDIR,
    OP_LINK,
    OP_RENAME,
    OP_RENAME_WITH_WHITEOUT,
    OP_KINDS,
};

struct op {
    enum op_kind kind;
    enum fs_rename_mode mode;
    struct fs_name name;
    struct fs_name from; /* Of a link or a rename. */
};

/* Walks down from the root at random. */
static struct fs_name pick_name(struct fs *fs, struct rng *rng) {
    for (uint64_t dir = FS_ROOT_ID;;) {
        const struct fs_name name = {dir, RNG_PICK(rng, spellings)};
        struct fs_attr attr;
        if (rng_one_in(rng, 3) || fs_lookup(fs, fs_live(dir), name.name, &attr) < 0 ||
            !S_ISDIR(attr.mode))
            return name;
        dir = attr.id;
    }
}

static struct op pick_op(struct fs *fs, struct rng *rng) {
    struct op op = {.kind = rng_below(rng, OP_KINDS)};
    op.mode = rng_below(rng, FS_RENAME_EXCHANGE + 1);
    op.name = pick_name(fs, rng);
    op.from = pick_name(fs, rng);
    return op;
}

static int perform(struct fs *fs, const struct op *op, struct fs_attr *made) {
    switch (op->kind) {
    case OP_CREATE:
        return fs_create(fs, op->name, &(struct fs_new){.mode = S_IFREG}, made);
    case OP_MKDIR:
        return fs_create(fs, op->name, &(struct fs_new){.mode = S_IFDIR}, made);
    case OP_UNLINK:
        return fs_unlink(fs, op->name);
    case OP_RMDIR:
        return fs_rmdir(fs, op->name);
    case OP_LINK: {
        const int rc = fs_lookup(fs, fs_live(op->from.dir), op->from.name, made);
        return rc < 0 ? rc : fs_link(fs, made->id, op->name, made);
    }
    case OP_RENAME_WITH_WHITEOUT: {
        const int rc = fs_rename_with_whiteout(fs, op->from, op->name, op->mode, 0, 0);
        if (rc == 0) (void)fs_lookup(fs, fs_live(op->from.dir), op->from.name, made);
        return rc;
    }
    default:
        return fs_rename(fs, op->from, op->name, op->mode);
    }
}

/* ---- The model ---- */

struct entry {
    struct fs_name name; /* One of the spellings, so pointers can be compared. */
    uint64_t id;
    bool is_dir;
};

struct model {
    int64_t time;
    size_t count;
    struct entry entries[MAX_NAMES];
};

static struct entry *find(struct model *m, struct fs_name name) {
    for (struct entry *e = m->entries; e < m->entries + m->count; e++)
        if (e->name.dir == name.dir && e->name.name == name.name) return e;
    return NULL;
}

static bool lies_in(const struct model *m, uint64_t dir, uint64_t subtree) {
    for (const struct entry *e = m->entries; dir != subtree && e < m->entries + m->count; e++)
        if (e->id == dir) return lies_in(m, e->name.dir, subtree);
    return dir == subtree;
}

static struct fs_attr attr_in(const struct model *m, uint64_t id, bool is_dir) {
    struct fs_attr attr = {.nlink = id == FS_ROOT_ID ? 2U : is_dir, .parent = id == FS_ROOT_ID};
    for (const struct entry *e = m->entries; e < m->entries + m->count; e++) {
        attr.size += e->name.dir == id;
        attr.nlink += e->id == id || (e->name.dir == id && e->is_dir);
        if (e->id == id && is_dir) attr.parent = e->name.dir;
    }
    return attr;
}

static int model_add(struct model *m, struct entry entry) {
    if (find(m, entry.name)) return -EEXIST;
    m->entries[m->count++] = entry;
    return 0;
}

static int model_remove(struct model *m, struct entry *e, bool expects_dir) {
    if (!e) return -ENOENT;
    if (e->is_dir != expects_dir) return e->is_dir ? -EISDIR : -ENOTDIR;
    if (attr_in(m, e->id, e->is_dir).size > 0) return -ENOTEMPTY;
    *e = m->entries[--m->count];
    return 0;
}

static int model_rename(struct model *m, const struct op *op) {
    struct entry *const from = find(m, op->from);
    struct entry *const to = find(m, op->name);
    if (!from || (!to && op->mode == FS_RENAME_EXCHANGE)) return -ENOENT;
    if (to && op->mode == FS_RENAME_NOREPLACE) return -EEXIST;
    if (to && to->id == from->id) return 0;
    if (lies_in(m, op->name.dir, from->id)) return -EINVAL;
    if (to && op->mode == FS_RENAME_EXCHANGE) {
        if (lies_in(m, op->from.dir, to->id)) return -EINVAL;
        to->name = op->from;
        from->name = op->name;
        return 0;
    }
    const int rc = to ? model_remove(m, to, from->is_dir) : 0;
    if (rc == 0) find(m, op->from)->name = op->name;
    return rc;
}

static int model_perform(struct model *m, const struct op *op, uint64_t new_id) {
    const struct entry *const from = find(m, op->from);
    switch (op->kind) {
    case OP_CREATE:
    case OP_MKDIR:
        return model_add(m, (struct entry){op->name, new_id, op->kind == OP_MKDIR});
    case OP_UNLINK:
    case OP_RMDIR:
        return model_remove(m, find(m, op->name), op->kind == OP_RMDIR);
    case OP_LINK:
        if (!from) return -ENOENT;
        if (from->is_dir && !find(m, op->name)) return -EPERM;
        return model_add(m, (struct entry){op->name, from->id, false});
    case OP_RENAME_WITH_WHITEOUT: {
        const int rc = op->mode == FS_RENAME_EXCHANGE ? -EINVAL : model_rename(m, op);
        /* Between two names of one file, a rename does nothing. */
        if (rc == 0) (void)model_add(m, (struct entry){op->from, new_id, false});
        return rc;
    }
    default:
        return model_rename(m, op);
    }
}

/* ---- Reading a tree back ---- */

struct survey {
    struct fs_rig *rig;
    struct model *found;
    uint64_t dir;
};

static bool note_entry(void *context, const struct fs_entry *entry) {
    const struct survey *const s = context;
    if (entry->cookie < FS_COOKIE_FIRST_NAME) return true;
    assert_true(s->found->count < MAX_NAMES);
    const struct fs_name name = {s->dir, spellings[entry->name[0] - 'a']};
    assert_ok(model_add(s->found, (struct entry){name, entry->id, S_ISDIR(entry->type)}));
    return true;
}

static void assert_counts(struct fs_rig *t, const struct model *m, uint64_t id, bool is_dir) {
    const struct fs_attr got = fs_rig_attr(t, (struct fs_ref){id, m->time});
    const struct fs_attr wanted = attr_in(m, id, is_dir);
    assert_int_equal(got.nlink, wanted.nlink);
    assert_int_equal(got.size, wanted.size);
    assert_int_equal(got.parent, wanted.parent);
    if (m->time == VARVE_PRESENT && id != FS_ROOT_ID)
        assert_int_equal(fs_rig_count_cells(t, id, FAMILY_BIT(FAMILY_LINK)),
                         is_dir ? 1 : got.nlink);
}

/* Lists all that the root leads to, and checks that the inodes agree with the names. */
static struct model survey(struct fs_rig *t, int64_t time) {
    struct model found = {.time = time};
    struct survey s = {t, &found, FS_ROOT_ID};
    assert_ok(fs_list(t->fs, (struct fs_ref){s.dir, time}, 0, note_entry, &s));
    for (size_t i = 0; i < found.count; i++) {
        s.dir = found.entries[i].id;
        if (found.entries[i].is_dir)
            assert_ok(fs_list(t->fs, (struct fs_ref){s.dir, time}, 0, note_entry, &s));
    }
    assert_counts(t, &found, FS_ROOT_ID, true);
    for (size_t i = 0; i < found.count; i++)
        assert_counts(t, &found, found.entries[i].id, found.entries[i].is_dir);
    return found;
}

static void compare(struct fs_rig *t, const struct model *m) {
    struct model found = survey(t, m->time);
    assert_int_equal(found.count, m->count);
    for (const struct entry *e = m->entries; e < m->entries + m->count; e++) {
        const struct entry *const twin = find(&found, e->name);
        assert_true(twin && twin->id == e->id && twin->is_dir == e->is_dir);
    }
}

static void test_tree_matches_a_list_of_names_now_and_in_the_past(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    static struct model present;
    static struct model past[MAX_PAST];
    for (int step = 0; step < 10000; step++) {
        struct op op = pick_op(t->fs, &rng);
        if (present.count == MAX_NAMES) op.kind = OP_UNLINK;
        const struct entry *const victim = find(&present, op.name);
        const uint64_t victim_id = victim ? victim->id : FS_ROOT_ID;
        struct fs_attr made = {0};
        const int rc = perform(t->fs, &op, &made);
        assert_int_equal(rc, model_perform(&present, &op, made.id));
        if (rng_one_in(&rng, 2)) fs_forget(t->fs, victim_id);

        if (rng_one_in(&rng, 500)) fs_rig_kill(t);
        if (!rng_one_in(&rng, 50)) continue;
        compare(t, &present);
        struct model *const old = &past[rng_below(&rng, MAX_PAST)];
        if (old->time) compare(t, old);
        *old = present;
        old->time = fs_rig_moment(t);
    }
}

/* ---- Threads ---- */

struct racer {
    pthread_t thread;
    struct fs *fs;
    struct rng rng;
    int names_added;
    int failure;
};

/* No rename replaces, so that every name that comes or goes is counted. */
static void *race(void *argument) {
    static const int added[OP_KINDS] = {
        [OP_CREATE] = 1, [OP_MKDIR] = 1,   [OP_RENAME_WITH_WHITEOUT] = 1,
        [OP_LINK] = 1,   [OP_UNLINK] = -1, [OP_RMDIR] = -1};
    struct racer *const r = argument;
    for (int step = 0; step < 5000; step++) {
        struct op op = pick_op(r->fs, &r->rng);
        if (op.mode == FS_RENAME_REPLACE) op.mode = FS_RENAME_NOREPLACE;
        if (added[op.kind] > 0 && r->names_added >= 8) op.kind = OP_RENAME;
        struct fs_attr attr = {.id = FS_ROOT_ID};
        (void)fs_lookup(r->fs, fs_live(op.name.dir), op.name.name, &attr);
        const uint64_t victim = attr.id;
        const int rc = perform(r->fs, &op, &attr);
        if (rc == 0) r->names_added += added[op.kind];
        if (rc == -EIO) r->failure = rc;
        fs_forget(r->fs, victim);
    }
    return NULL;
}

static void test_threads_neither_deadlock_nor_cut_a_subtree_loose(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(2);
    struct racer racers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        racers[i] = (struct racer){.fs = t->fs, .rng = rng_fork(&rng)};
        assert_int_equal(pthread_create(&racers[i].thread, NULL, race, &racers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(racers[i].thread, NULL);
    int names = 0;
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(racers[i].failure, 0);
        names += racers[i].names_added;
    }
    assert_int_equal(survey(t, VARVE_PRESENT).count, names);
    fs_rig_reopen(t);
    assert_int_equal(survey(t, VARVE_PRESENT).count, names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_tree_matches_a_list_of_names_now_and_in_the_past),
        FS_TEST(test_threads_neither_deadlock_nor_cut_a_subtree_loose),
    };
    return RUN_TESTS(tests);
}
