/* Three actors work at random in one filesystem, and two of them do the same in a second one. After
 * the first actor's changes have been undone, the two must be alike.
 *
 * Each file has a line, and each inode an xattr, for each actor. In a peaceful round the others
 * skip whatever would collide with the chosen actor's work. In a wild one they skip nothing. */
#include <stdio.h>

#include "tests/fs/undo/undo_rig.h"
#include "tests/support/rng.h"

enum {
    CHOSEN = 1, /* The actors are numbered from 1, and so are their users. */
    ACTORS = 3,
    MAX_OBJECTS = 100,
    NAMES = 5,
    TOP = 0,
    GONE = -1,
    FIRST_STEPS = 25,
    STEPS = 60,
};

enum world {
    TOGETHER,
    ALONE,
    WORLDS,
};

enum trace { /* What the chosen actor has done to an object. */
    MOVED = 1 << 0,
    EDITED = 1 << 1,
    GIVEN_MODE = 1 << 2,
    TOUCHED = 1 << 3,
    PUT_OVER = 1 << 4, /* It may pass for the next version of what had its name. */
};

/* A directory, or one name of a file. */
struct object {
    bool is_directory;
    bool is_linkable; /* It is only edited in place. */
    int inode;        /* The first object that stood for it. */
    int parent[WORLDS];
    unsigned name[WORLDS];
    unsigned traces;
    bool is_contested[NAMES]; /* The name in it has led to something that has traces. */
};

struct model {
    struct fs_rig *rigs[WORLDS];
    struct rng rng;
    bool is_wild;
    unsigned actor;
    unsigned edits;
    char top[16];
    int count;
    struct object objects[MAX_OBJECTS];
};

struct text {
    char bytes[TREE_DUMP_MAX_PATH];
};

/* ---- The objects ---- */

static int worlds_of(const struct model *m) {
    return m->actor == CHOSEN || m->is_wild ? 1 : WORLDS;
}

static bool is_peaceful(const struct model *m) {
    return worlds_of(m) == WORLDS;
}

static struct text path_in(const struct model *m, int world, int dir, const char *name) {
    struct text path;
    char *at = path.bytes + sizeof path.bytes - strlen(name) - 1;
    memcpy(at, name, strlen(name) + 1);
    for (; dir != TOP; dir = m->objects[dir].parent[world]) {
        *--at = '/';
        *--at = (char)('a' + m->objects[dir].name[world]);
    }
    struct text whole;
    (void)snprintf(whole.bytes, sizeof whole.bytes, "%s/%.200s", m->top, at);
    return whole;
}

static struct text path_at(const struct model *m, int world, int dir, unsigned name) {
    return path_in(m, world, dir, (char[]){(char)('a' + name), '\0'});
}

static struct text path_of(const struct model *m, int world, int object) {
    return path_at(m, world, m->objects[object].parent[world], m->objects[object].name[world]);
}

static bool is_within(const struct model *m, int world, int object, int dir) {
    while (object != dir && object != TOP && object != GONE)
        object = m->objects[object].parent[world];
    return object == dir;
}

static bool is_usable(const struct model *m, int object) {
    for (int world = 0; world < worlds_of(m); world++)
        if (!is_within(m, world, object, TOP)) return false;
    return true;
}

static int find_at(const struct model *m, int world, int dir, unsigned name) {
    for (int i = 1; i < m->count; i++)
        if (m->objects[i].parent[world] == dir && m->objects[i].name[world] == name) return i;
    return GONE;
}

static bool is_free(const struct model *m, int dir, unsigned name) {
    for (int world = 0; world < worlds_of(m); world++)
        if (find_at(m, world, dir, name) != GONE) return false;
    return !is_peaceful(m) || !m->objects[dir].is_contested[name];
}

static int pick(struct model *m, bool wants_directory) {
    for (;;) {
        const int object = (int)rng_below(&m->rng, (uint64_t)m->count);
        if (is_usable(m, object) && (m->objects[object].is_directory || !wants_directory))
            return object;
    }
}

static void contest(struct model *m, int object) {
    const struct object *const o = &m->objects[object];
    if (o->parent[TOGETHER] != GONE && (o->traces || m->objects[o->inode].traces))
        m->objects[o->parent[TOGETHER]].is_contested[o->name[TOGETHER]] = true;
}

static void leave_trace(struct model *m, int object, unsigned traces) {
    if (m->actor != CHOSEN) return;
    m->objects[object].traces |= traces | TOUCHED;
    m->objects[m->objects[object].inode].traces |= (traces & ~(unsigned)MOVED) | TOUCHED;
}

static void place(struct model *m, int object, int dir, unsigned name) {
    leave_trace(m, object, MOVED);
    contest(m, object);
    for (int world = 0; world < worlds_of(m); world++) {
        m->objects[object].parent[world] = dir;
        m->objects[object].name[world] = name;
    }
    contest(m, object);
}

static int add_object(struct model *m, struct object object, int dir, unsigned name) {
    object.parent[TOGETHER] = object.parent[ALONE] = GONE;
    m->objects[m->count] = object;
    place(m, m->count, dir, name);
    return m->count++;
}

/* ---- Their work ---- */

static void create(struct model *m) {
    const int dir = pick(m, true);
    const unsigned name = rng_below(&m->rng, NAMES);
    if (!is_free(m, dir, name)) return;
    const struct object object = {.is_directory = rng_one_in(&m->rng, 3),
                                  .is_linkable = rng_one_in(&m->rng, 3),
                                  .inode = m->count};
    struct text text;
    (void)snprintf(text.bytes, sizeof text.bytes,
                   "1=0000000\nfile %d\nof\n2=0000000\nround\n%s\n3=0000000\n", m->count, m->top);
    for (int world = 0; world < worlds_of(m); world++) {
        if (object.is_directory)
            rig_mkdir(m->rigs[world], path_at(m, world, dir, name).bytes);
        else
            rig_save(m->rigs[world], path_at(m, world, dir, name).bytes, text.bytes);
    }
    add_object(m, object, dir, name);
}

static void make_link(struct model *m, int object) {
    const struct object *const o = &m->objects[object];
    const int dir = pick(m, true);
    const unsigned name = rng_below(&m->rng, NAMES);
    if (o->is_directory || (!o->is_linkable && !m->is_wild) || !is_free(m, dir, name)) return;
    for (int world = 0; world < worlds_of(m); world++)
        rig_link(m->rigs[world], path_of(m, world, object).bytes,
                 path_at(m, world, dir, name).bytes);
    add_object(m, (struct object){.is_linkable = true, .inode = o->inode}, dir, name);
}

static void move(struct model *m, int object) {
    const int dir = rng_one_in(&m->rng, 2) ? pick(m, true) : m->objects[object].parent[TOGETHER];
    const unsigned name = rng_below(&m->rng, NAMES);
    if (!is_usable(m, dir) || (is_peaceful(m) && m->objects[object].traces & MOVED)) return;
    for (int world = 0; world < worlds_of(m); world++)
        if (is_within(m, world, dir, object)) return;
    const int victim = is_peaceful(m) ? GONE : find_at(m, TOGETHER, dir, name);
    if (victim != GONE) {
        if (m->objects[victim].is_directory || m->objects[object].is_directory ||
            m->objects[victim].inode == m->objects[object].inode)
            return;
        place(m, victim, GONE, 0);
    }
    if (!is_free(m, dir, name)) return;
    if (victim != GONE ||
        (m->objects[dir].is_contested[name] && m->objects[object].traces & EDITED))
        leave_trace(m, object, PUT_OVER);
    for (int world = 0; world < worlds_of(m); world++)
        rig_move(m->rigs[world], path_of(m, world, object).bytes,
                 path_at(m, world, dir, name).bytes);
    place(m, object, dir, name);
}

static bool may_others_remove(const struct model *m, int object) {
    const struct object *const o = &m->objects[object];
    for (unsigned name = 0; name < NAMES; name++)
        if (find_at(m, TOGETHER, object, name) != GONE || find_at(m, ALONE, object, name) != GONE)
            return false;
    return !(m->objects[o->inode].traces & (o->is_linkable ? TOUCHED : EDITED));
}

static void remove_object(struct model *m, int object) {
    if (is_peaceful(m) && !may_others_remove(m, object)) return;
    for (int world = 0; world < worlds_of(m); world++)
        rig_remove(m->rigs[world], path_of(m, world, object).bytes);
    for (int i = 1; i < m->count; i++)
        if (is_within(m, TOGETHER, i, object)) leave_trace(m, i, 0);
    place(m, object, GONE, 0);
}

static void set_mode(struct model *m, int object) {
    if (is_peaceful(m) && m->objects[m->objects[object].inode].traces & GIVEN_MODE) return;
    const uint32_t mode = 0700 | rng_below(&m->rng, 0100);
    for (int world = 0; world < worlds_of(m); world++)
        rig_chmod(m->rigs[world], path_of(m, world, object).bytes, mode);
    leave_trace(m, object, GIVEN_MODE);
}

static const char *const xattr_names[ACTORS] = {"user.1", "user.2", "user.3"};

static void set_xattr(struct model *m, int object) {
    const char value[] = {(char)('a' + rng_below(&m->rng, 26)), '\0'};
    for (int world = 0; world < worlds_of(m); world++)
        rig_set_xattr(m->rigs[world], path_of(m, world, object).bytes, xattr_names[m->actor - 1],
                      value);
    leave_trace(m, object, 0);
}

static void save_copy(struct fs_rig *t, const char *path, const char *original, const char *text) {
    rig_save(t, path, text);
    const struct fs_ref from = fs_live(rig_id(t, original));
    rig_chmod(t, path, fs_rig_attr(t, from).mode & ALLPERMS);
    for (size_t i = 0; i < ACTORS; i++) {
        char value[2] = "";
        if (fs_get_xattr(t->fs, from, xattr_names[i], value, 1) == 1)
            rig_set_xattr(t, path, xattr_names[i], value);
    }
}

static void edit(struct model *m, int object) {
    enum {
        IN_PLACE,
        AS_SED,
        AS_VIM,
        WAYS
    };
    const struct object *const o = &m->objects[object];
    if (o->is_directory) return;
    const unsigned way = o->is_linkable && !m->is_wild ? IN_PLACE : rng_below(&m->rng, WAYS);
    char line[16];
    const size_t len = (size_t)snprintf(line, sizeof line, "%u=%07u", m->actor, ++m->edits);
    for (int world = 0; world < worlds_of(m); world++) {
        struct fs_rig *const t = m->rigs[world];
        const struct text path = path_of(m, world, object);
        const struct text spare = path_in(m, world, o->parent[world], "spare");
        struct text text;
        (void)snprintf(text.bytes, sizeof text.bytes, "%.200s", rig_read(t, path.bytes));
        memcpy(strstr(text.bytes, (char[]){line[0], '=', '\0'}), line, len);
        if (way == IN_PLACE) {
            rig_save(t, path.bytes, text.bytes);
        } else if (way == AS_SED) {
            save_copy(t, spare.bytes, path.bytes, text.bytes);
            rig_move(t, spare.bytes, path.bytes);
        } else {
            rig_move(t, path.bytes, spare.bytes);
            save_copy(t, path.bytes, spare.bytes, text.bytes);
            rig_remove(t, spare.bytes);
        }
    }
    leave_trace(m, object, EDITED);
}

static void act(struct model *m, unsigned actor, uint32_t run, bool only_creates) {
    static void (*const works[])(struct model *, int) = {
        edit, edit, edit, move, move, move, remove_object, make_link, set_mode, set_xattr};
    m->actor = actor;
    fs_rig_act_as(actor, actor == CHOSEN ? "tool script" : "editor", actor == CHOSEN ? run : 0);
    const int object = pick(m, false);
    if (object == TOP || only_creates || rng_one_in(&m->rng, 5))
        create(m);
    else if (!is_peaceful(m) || !(m->objects[object].traces & PUT_OVER))
        RNG_PICK(&m->rng, works)(m, object);
}

/* ---- Rounds ---- */

static tree_dump dump(const struct model *m, enum world world) {
    return tree_dump_of(m->rigs[world], m->top, VARVE_PRESENT);
}

static void assert_tree(const struct model *m, const tree_dump *wanted) {
    tree_dump got = dump(m, TOGETHER);
    assert_alike_but_for_times(&got, wanted);
    VEC_FREE(&got);
}

/* Returns a request that chooses the first actor's changes, in one of three ways. */
static struct undo_request work(struct model *m, unsigned round) {
    struct fs_rig *const t = m->rigs[TOGETHER];
    (void)snprintf(m->top, sizeof m->top, "r%u", round);
    m->count = 1;
    m->objects[TOP] = (struct object){.is_directory = true};
    for (int world = 0; world < WORLDS; world++) rig_mkdir(m->rigs[world], m->top);
    for (int step = 0; step < FIRST_STEPS; step++) act(m, 2, 0, step < FIRST_STEPS * 2 / 3);

    const int64_t since = fs_rig_moment(t);
    const uint32_t run = rig_begin_run(t);
    for (int step = 0; step < STEPS; step++) act(m, rng_between(&m->rng, 1, ACTORS), run, false);
    rig_end_run(t, run);
    for (int step = 0; step < STEPS / 6; step++) act(m, rng_between(&m->rng, 2, ACTORS), 0, false);
    const struct who choices[] = {{.run = run},
                                  {.has_user = true, .uid = CHOSEN, .since = since},
                                  {.program = "script", .since = since}};
    return (struct undo_request){.who = RNG_PICK(&m->rng, choices)};
}

static void gather_texts(const struct model *m, struct buf *out) {
    tree_dump files = dump(m, TOGETHER);
    for (size_t i = 0; i < files.len; i++) {
        char path[2 * TREE_DUMP_MAX_PATH];
        (void)snprintf(path, sizeof path, "%s/%s", m->top, files.at[i].path);
        assert_null(strstr(path, MERGE_PARKING_PREFIX));
        if (S_ISREG(files.at[i].attr.mode))
            buf_put(out, slice_of_string(rig_read(m->rigs[TOGETHER], path)));
    }
    VEC_FREE(&files);
}

struct gathering {
    struct fs_rig *rig;
    struct buf *texts;
};

static int gather_our_side(void *context, const struct merge_conflict *conflict) {
    const struct gathering *const g = context;
    struct fs_attr file;
    struct text text;
    if (!conflict->our_time || conflict->is_directory ||
        !assert_ok(history_path_resolve(rows_of(g->rig), conflict->our_path, conflict->our_time,
                                        &file, &test_error)))
        return 0;
    const ssize_t len = fs_read(g->rig->fs, (struct fs_ref){file.id, conflict->our_time}, 0,
                                sizeof text.bytes, text.bytes);
    buf_put(g->texts, slice_of(text.bytes, (size_t)assert_ok((int)len)));
    return 0;
}

/* With other seeds this is too strict in about one round of 600. A link that the chosen actor made
 * may hold the last copy of a line that others have overwritten or deleted since. And --partial
 * removes such a link also if the file's old name cannot come back. */
static void assert_others_lines_stay(const char *before, const char *after) {
    for (const char *at = before; (at = strchr(at, '=')); at++) {
        char line[sizeof "2=0000000"];
        (void)snprintf(line, sizeof line, "%.*s", (int)sizeof line - 1, at - 1);
        if (line[0] - '0' != CHOSEN && strcmp(line + 2, "0000000") != 0)
            assert_contains(after, line);
    }
}

static void play_peaceful_round(struct model *m, unsigned round) {
    struct fs_rig *const t = m->rigs[TOGETHER];
    const struct undo_request request = work(m, round);
    tree_dump before = dump(m, TOGETHER);
    tree_dump alone = dump(m, ALONE);
    const struct undo_result undone = rig_undo(t, request, "");
    assert_tree(m, &alone);
    if (undone.merged.run) {
        const struct undo_result redone = rig_undo(t, OF_RUN(undone.merged.run), "");
        assert_tree(m, &before);
        rig_undo(t, OF_RUN(redone.merged.run), "");
        assert_tree(m, &alone);
    }
    VEC_FREE(&before);
    VEC_FREE(&alone);
}

/* Returns whether there were conflicts. */
static bool play_wild_round(struct model *m, unsigned round) {
    struct fs_rig *const t = m->rigs[TOGETHER];
    struct undo_request request = work(m, round);
    tree_dump before = dump(m, TOGETHER);
    struct buf texts[2] = {{0}};
    gather_texts(m, &texts[0]);
    /* A file that cannot come back is as good as there, if the conflict says how to get it. */
    request.how.report = (struct merge_listener){.conflict = gather_our_side,
                                                 .context = &(struct gathering){t, &texts[1]}};
    struct undo_result undone;
    const int rc = undo_run(t->fs, &request, &undone, &test_error);
    assert_int_equal(rc, undone.merged.conflicts > 0 ? MERGE_CONFLICTS : 0);
    if (undone.merged.conflicts > 0) {
        assert_tree(m, &before);
        request.how.is_partial = true;
        const uint64_t conflicts = undone.merged.conflicts;
        undone = rig_undo(t, request, NULL);
        assert_int_equal(undone.merged.conflicts, conflicts);
    }
    gather_texts(m, &texts[1]);
    for (size_t i = 0; i < VV_COUNT(texts); i++) buf_put_u8(&texts[i], '\0');
    assert_others_lines_stay((const char *)texts[0].ptr, (const char *)texts[1].ptr);
    if (undone.merged.run) rig_undo(t, OF_RUN(undone.merged.run), "");
    assert_tree(m, &before);
    VEC_FREE(&before);
    buf_free(&texts[0]);
    buf_free(&texts[1]);
    return undone.merged.conflicts > 0;
}

static void play(struct fs_rig *rig, bool is_wild) {
    void *second = NULL;
    assert_int_equal(fs_rig_setup(&second), 0);
    static struct model m;
    m = (struct model){.rigs = {rig, second}, .rng = rng_for_test(14), .is_wild = is_wild};
    const unsigned rounds = (unsigned)test_setting("VARVE_ROUNDS", 150);
    unsigned with_conflicts = 0;
    for (unsigned round = 0; round < rounds; round++) {
        if (is_wild)
            with_conflicts += play_wild_round(&m, round);
        else
            play_peaceful_round(&m, round);
    }
    assert_true(!is_wild || rounds < 10 || with_conflicts > rounds / 2);
    assert_int_equal(fs_rig_teardown(&second), 0);
}

static void test_undo_gives_the_tree_that_the_others_alone_would_have_made(void **state) {
    play(*state, false);
}

static void test_collisions_lose_nothing_and_the_undo_can_be_undone(void **state) {
    play(*state, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FS_TEST(test_undo_gives_the_tree_that_the_others_alone_would_have_made),
        FS_TEST(test_collisions_lose_nothing_and_the_undo_can_be_undone),
    };
    return RUN_TESTS(tests);
}
