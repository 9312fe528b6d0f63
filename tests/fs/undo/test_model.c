/* Random changes below "m", with snapshots, thinning, restores and purges, while other threads
 * write. The model is a dump of the present at each remembered time. */
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/history/diff.h"
#include "fs/history/file_versions.h"
#include "fs/history/log.h"
#include "fs/history/usage.h"
#include "fs/undo/id_map.h"
#include "tests/fs/fsck/fsck_rig.h"
#include "tests/fs/undo/undo_rig.h"
#include "tests/support/rng.h"

enum {
    MAX_MEMORIES = 12,
    WRITERS = 2,
    MAX_PATH = 32,
    SCATTERED_PAGES = 300, /* More than a restore copies in one batch. */
    STEPS_BETWEEN_CHECKS = 100,
};

struct memory {
    int64_t time;
    bool is_named;
    tree_dump tree; /* Of "m". */
};

struct writer {
    struct fs *fs;
    uint64_t dir;
    struct rng rng;
    pthread_t thread;
    atomic_bool must_stop;
    unsigned rounds;
    unsigned failures;
};

struct model {
    struct fs_rig *rig;
    struct rng rng;
    struct memory memories[MAX_MEMORIES];
    unsigned restores;
    unsigned purged;
    unsigned thinned;
};

/* Saves as an editor does, and reads back. */
static bool save_and_check(struct writer *w) {
    uint8_t bytes[2][3 * FS_PAGE_BYTES];
    const size_t len = rng_between(&w->rng, 1, sizeof bytes[0]);
    rng_fill(&w->rng, bytes[0], len);
    const struct fs_name temporary = {w->dir, "tmp"};
    struct fs_attr old = {0};
    struct fs_attr attr;
    (void)fs_lookup(w->fs, fs_live(w->dir), "f", &old);
    if (fs_create(w->fs, temporary, &(struct fs_new){.mode = S_IFREG, .open = true}, &attr) < 0)
        return false;
    const bool is_saved =
        fs_write(w->fs, attr.id, 0, slice_of(bytes[0], len)) == 0 &&
        fs_flush(w->fs, attr.id) == 0 &&
        fs_rename(w->fs, temporary, (struct fs_name){w->dir, "f"}, FS_RENAME_REPLACE) == 0;
    fs_release(w->fs, attr.id);
    fs_forget(w->fs, old.id);
    return is_saved &&
           fs_read(w->fs, fs_live(attr.id), 0, sizeof bytes[1], bytes[1]) == (ssize_t)len &&
           memcmp(bytes[0], bytes[1], len) == 0;
}

static _Atomic uint64_t steps_begun;

/* At most a save for each step. Otherwise slow steps would let history grow, and so get slower. */
static void *keep_writing(void *context) {
    struct writer *const w = context;
    for (; !w->must_stop; usleep(2000)) {
        if (w->rounds >= steps_begun) continue;
        w->failures += !save_and_check(w);
        w->rounds++;
    }
    return NULL;
}

/* Few names, so that paths are used again and again. */
static const char *random_path(struct model *m, char out[static MAX_PATH]) {
    size_t len = 0;
    out[len++] = 'm';
    for (uint32_t depth = rng_between(&m->rng, 1, 3); depth-- > 0;) {
        out[len++] = '/';
        out[len++] = (char)('a' + rng_below(&m->rng, 3));
    }
    out[len] = '\0';
    return out;
}

/* Makes the file large, and each page a cell of its own, as a database does. */
static void scatter_pages(struct model *m, uint64_t id) {
    for (uint64_t page = 0; page < SCATTERED_PAGES; page++)
        assert_ok(fs_write(m->rig->fs, id, 3 * page * FS_PAGE_BYTES,
                           rig_noise(rng_next(&m->rng), FS_PAGE_BYTES)));
}

static void change_file(struct model *m, uint64_t id) {
    struct fs *const fs = m->rig->fs;
    const uint64_t offset = rng_below(&m->rng, 100000);
    const size_t len = rng_between(&m->rng, 1, rng_one_in(&m->rng, 4) ? 80000 : 3000);
    if (fs_open_file(fs, id) < 0) return;
    if (rng_one_in(&m->rng, 80))
        scatter_pages(m, id);
    else if (rng_one_in(&m->rng, 4))
        assert_ok(fs_allocate(fs, id, offset, len, FS_ALLOCATE_PUNCH));
    else
        assert_ok(fs_write(fs, id, offset, rig_noise(rng_next(&m->rng), len)));
    fs_rig_close_file(m->rig, id);
}

/* Many of these are refused, as they should be; the dumps say what came of them. */
static void change_something(struct model *m) {
    struct fs_rig *const t = m->rig;
    char path[MAX_PATH];
    char other[MAX_PATH];
    const struct fs_name name = rig_name(t, random_path(m, path));
    const struct fs_name other_name = rig_name(t, random_path(m, other));
    const uint64_t id = rig_id(t, path);
    const uint32_t choice = rng_below(&m->rng, 16);
    static const uint32_t types[] = {S_IFDIR, S_IFDIR, S_IFDIR, S_IFREG, S_IFREG, S_IFREG, S_IFLNK};
    struct fs_attr attr;
    if (!id) {
        const struct fs_new what = {
            .mode = RNG_PICK(&m->rng, types) | 0755, .uid = choice, .target = other};
        if (choice < 4 && fs_create_tmpfile(t->fs, name.dir, &what, &attr) == 0) {
            const uint64_t unnamed = attr.id;
            change_file(m, unnamed);
            if (choice > 0) (void)fs_link(t->fs, unnamed, name, &attr);
            fs_forget(t->fs, unnamed);
        } else if (fs_create(t->fs, name, &what, &attr) == 0) {
            change_file(m, attr.id);
        }
    } else if (choice < 5) {
        change_file(m, id);
    } else if (choice < 9) {
        const uint64_t victim = rig_id(t, other);
        if (choice == 5)
            (void)fs_rename_with_whiteout(t->fs, name, other_name, FS_RENAME_REPLACE, 0, 0);
        else
            (void)fs_rename(t->fs, name, other_name,
                            choice < 8 ? FS_RENAME_REPLACE : FS_RENAME_EXCHANGE);
        fs_forget(t->fs, victim);
    } else if (choice < 13) {
        (void)fs_link(t->fs, id, other_name, &attr);
    } else if (choice == 13) {
        rig_chmod(t, path, rng_below(&m->rng, 01000));
    } else if (choice == 14) {
        rig_set_xattr(t, path, "user.k", other);
    } else {
        rig_remove(t, path);
    }
}

static void remember(struct model *m) {
    const uint32_t slot = rng_below(&m->rng, MAX_MEMORIES);
    struct memory *const memory = &m->memories[slot];
    const char name[] = {(char)('a' + slot), '\0'};
    if (memory->is_named) assert_ok(varve_snapshot_delete(m->rig->db, name, &test_error));
    VEC_FREE(&memory->tree);
    *memory = (struct memory){fs_rig_moment(m->rig), rng_one_in(&m->rng, 3),
                              tree_dump_of(m->rig, "m", VARVE_PRESENT)};
    if (memory->is_named)
        assert_ok(varve_snapshot_create(m->rig->db, name, memory->time, NULL, &test_error));
}

static bool resolves(const struct model *m, const struct memory *memory) {
    return memory->time && varve_readable_before(m->rig->db, NULL, memory->time) == memory->time;
}

static void check_memories(struct model *m) {
    for (struct memory *at = m->memories; at < m->memories + MAX_MEMORIES; at++) {
        if (!resolves(m, at)) {
            assert_false(at->is_named);
            m->thinned += at->time != 0;
            continue;
        }
        tree_dump seen = tree_dump_of(m->rig, "", at->time); /* For its check of link counts. */
        VEC_FREE(&seen);
        seen = tree_dump_of(m->rig, "m", at->time);
        assert_alike(&seen, &at->tree);
        VEC_FREE(&seen);
    }
}

/* `path` is from "m" on. */
static bool is_within(const struct figure *figure, const char *path) {
    const char *const top = path + strlen("m") + (path[1] == '/');
    const size_t len = strlen(top);
    return len == 0 || (strncmp(figure->path, top, len) == 0 &&
                        (!figure->path[len] || figure->path[len] == '/'));
}

/* Files outside the path are the same ones, with the same content and attributes. */
static void assert_rest_unharmed(struct model *m, const tree_dump *before, const char *path) {
    tree_dump after = tree_dump_of(m->rig, "m", VARVE_PRESENT);
    for (const struct figure *old = before->at; old < before->at + before->len; old++) {
        if (is_within(old, path)) continue;
        const struct figure *const now = tree_dump_find(&after, old->path);
        assert_true(now && now->attr.id == old->attr.id && now->digest == old->digest &&
                    now->attr.mode == old->attr.mode);
    }
    VEC_FREE(&after);
}

static void restore_something(struct model *m) {
    struct fs_rig *const t = m->rig;
    const struct memory *const memory = &RNG_PICK(&m->rng, m->memories);
    if (!resolves(m, memory)) return;
    char paths[2][MAX_PATH];
    const struct restore_request request = {
        .path = rng_one_in(&m->rng, 3) ? "m" : random_path(m, paths[0]),
        .time = memory->time,
        .to = rng_one_in(&m->rng, 6) ? random_path(m, paths[1]) : NULL};
    const char *const destination = request.to ? request.to : request.path;
    if (request.to && memory->tree.len > 20) return; /* Or the tree would double each time. */
    tree_dump before = tree_dump_of(t, "m", VARVE_PRESENT);
    struct restore_result result;
    const int rc = restore_run(t->fs, &request, &result, &test_error);
    const bool is_onto_parent = request.to && strstr(request.path, request.to) == request.path;
    if (!(rc == -EINVAL && is_onto_parent) && rc != -ENOENT && rc != -ENOTDIR && rc != -EISDIR) {
        assert_ok(rc);
        assert_int_equal(result.counts[RESTORE_SKIPPED], 0);
        assert_restored(t, destination, request.path, memory->time);
        m->restores++;
    }
    assert_rest_unharmed(m, &before, destination);
    if (rc == 0 && rng_one_in(&m->rng, 4)) {
        rig_restore(t, AS_IT_WAS("m", result.undo_time), NULL);
        tree_dump undone = tree_dump_of(t, "m", VARVE_PRESENT);
        assert_alike(&undone, &before);
        VEC_FREE(&undone);
    }
    VEC_FREE(&before);
}

struct ends {
    struct id_map below;
    const struct id_map *anywhere;
};

static int note_end(void *context, const struct path_binding *binding) {
    struct id_map *const below = &((struct ends *)context)->below;
    const uint64_t end = VV_MAX(id_map_get(below, binding->id), (uint64_t)binding->period.until);
    return id_map_set(below, binding->id, end, &test_error);
}

static int go_back_if_last(void *context, const struct path_binding *dir, struct period *within) {
    const struct id_map *const anywhere = ((struct ends *)context)->anywhere;
    if (anywhere && id_map_get(anywhere, dir->id) == (uint64_t)dir->period.until) within->from = 1;
    return 0;
}

/* For each inode, the time from which it was not at or below the path again. Given those of the
 * whole tree, a directory that ended there counts as having always been there. */
static struct id_map ends_below(struct fs_rig *t, const char *path, const struct id_map *anywhere) {
    struct ends ends = {.anywhere = anywhere};
    assert_ok(history_path_walk(rows_of(t), path, VARVE_PRESENT, go_back_if_last, note_end, &ends,
                                &test_error));
    return ends.below;
}

static bool is_alive(const tree_dump *present, uint64_t id) {
    for (size_t i = 0; i < present->len; i++)
        if (present->at[i].attr.id == id) return true;
    return false;
}

static int check_event(void *context, const struct log_event *event) {
    (void)context;
    return event->id ? 0 : -EBADMSG;
}

static int check_version(void *context, const struct file_version *version) {
    struct fs_attr attr;
    return rows_get_attr(context, version->file, &attr, &test_error) > 0 ? 0 : -EBADMSG;
}

static int check_name(void *context, const struct held_name *name) {
    return check_version(context, &(struct file_version){.file = name->last});
}

static int check_usage(void *context, const struct held_name *child,
                       const struct path_usage *usage) {
    (void)usage;
    return check_name(context, child);
}

static int check_difference(void *context, const struct diff_entry *difference) {
    (void)context;
    return *difference->path == 'm' ? 0 : -EBADMSG;
}

/* No query may stumble over what a purge has left behind. */
static void check_queries(struct model *m) {
    static const char *const paths[] = {"m", "m/a", "m/b", "m/c"};
    struct rows rows = *rows_of(m->rig);
    struct path_usage total;
    assert_ok(
        history_log(&rows, &(struct log_request){.path = "m", .visit = check_event}, &test_error));
    assert_ok(history_usage(&rows, "m", &total, check_usage, &rows, &test_error));
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        assert_ok(file_version_list(&rows, paths[i], 0, check_version, &rows, &test_error));
        assert_ok(
            history_list_names(&rows, paths[i], FS_COOKIE_START, check_name, &rows, &test_error));
    }
    for (const struct memory *at = m->memories; at < m->memories + MAX_MEMORIES; at++)
        if (resolves(m, at))
            assert_ok(history_diff(&rows,
                                   &(struct diff_request){.path = "m", .visit = check_difference},
                                   at->time, VARVE_PRESENT, &test_error));
}

/* Checks what a time has lost, and has the memory lose it too. */
static void forget_purged(struct model *m, struct memory *memory, const struct id_map *inside,
                          const struct id_map *anywhere, const tree_dump *present) {
    tree_dump after = tree_dump_of(m->rig, "m", memory->time);
    size_t kept = 0;
    for (size_t i = 0; i < memory->tree.len; i++) {
        struct figure old = memory->tree.at[i];
        const struct figure *const now = tree_dump_find(&after, old.path);
        const uint64_t end = id_map_get(inside, old.attr.id);
        const bool is_dead = !is_alive(present, old.attr.id);
        if (end == 0 || (is_dead && end <= (uint64_t)memory->time)) assert_non_null(now);
        if (is_dead && !S_ISDIR(old.attr.mode) && end == id_map_get(anywhere, old.attr.id))
            assert_null(now);
        m->purged += !now;
        if (!now) continue;
        if (S_ISDIR(old.attr.mode)) old.attr.size = now->attr.size;
        memory->tree.at[kept++] = old;
    }
    memory->tree.len = kept;
    VEC_FREE(&after);
}

static void purge_something(struct model *m) {
    struct fs_rig *const t = m->rig;
    char path[MAX_PATH];
    struct id_map anywhere = ends_below(t, "m", NULL);
    struct id_map inside = ends_below(t, random_path(m, path), &anywhere);
    tree_dump before = tree_dump_of(t, "m", VARVE_PRESENT);
    const struct purge_result foreseen = rig_preview_purge(t, path, NULL);
    assert_int_equal(rig_purge(t, path, NULL).inodes, foreseen.inodes);
    assert_int_equal(rig_id(t, path), 0);
    assert_rest_unharmed(m, &before, path);
    tree_dump present = tree_dump_of(t, "m", VARVE_PRESENT);
    for (struct memory *at = m->memories; at < m->memories + MAX_MEMORIES; at++)
        if (resolves(m, at)) forget_purged(m, at, &inside, &anywhere, &present);
    check_memories(m);
    check_queries(m);
    VEC_FREE(&present);
    VEC_FREE(&before);
    id_map_free(&anywhere);
    id_map_free(&inside);
}

static void step(struct model *m) {
    static const char *const policies[] = {"all:0", "all:2h", "all:1h+hourly:6h", "all:forever"};
    const uint32_t choice = rng_below(&m->rng, 200);
    if (steps_begun % STEPS_BETWEEN_CHECKS == 0) assert_open_is_clean(m->rig);
    if (choice < 12) {
        remember(m);
    } else if (choice < 22) {
        restore_something(m);
    } else if (choice < 25) {
        purge_something(m);
    } else if (choice < 26) {
        rig_retain(m->rig, RNG_PICK(&m->rng, policies));
        check_memories(m);
    } else {
        mem_env_pass_time(m->rig->env, rng_below(&m->rng, 60) * VV_NS_PER_S);
        change_something(m);
    }
}

static bool has_tried_everything(const struct model *m) {
    return m->restores > 0 && m->purged > 0 && m->thinned > 0;
}

/* Static, so that the writers have them even after an assertion has ended the test. */
static struct writer writers[WRITERS];

static void stop_writers(void) {
    for (size_t i = 0; i < WRITERS; i++)
        if (writers[i].fs && !atomic_exchange(&writers[i].must_stop, true))
            pthread_join(writers[i].thread, NULL);
}

static int teardown(void **state) {
    stop_writers();
    return fs_rig_teardown(state);
}

static void test_every_time_that_resolves_shows_its_tree_less_what_was_purged(void **state) {
    struct model m = {.rig = *state, .rng = rng_for_test(4)};
    rig_mkdir(m.rig, "m");
    for (size_t i = 0; i < WRITERS; i++) {
        struct writer *const w = &writers[i];
        w->dir = fs_rig_mkdir(m.rig, IN_ROOT(((char[]){(char)('0' + i), '\0'})));
        w->rng = rng_fork(&m.rng);
        w->fs = m.rig->fs;
        assert_ok(thread_start(&w->thread, "writer", keep_writing, w, &test_error));
    }
    /* Policies change rarely, so a short run goes on until it has tried everything. */
    const uint64_t steps = test_setting("VARVE_STEPS", 3000);
    while (steps_begun++ < (has_tried_everything(&m) ? steps : 10 * steps)) step(&m);
    stop_writers();
    for (size_t i = 0; i < WRITERS; i++)
        assert_true(writers[i].rounds > 0 && writers[i].failures == 0);

    /* Before reopening, which would sweep up any orphan that was left. */
    const size_t inodes = rig_count_inodes(m.rig);
    fs_rig_reopen(m.rig);
    assert_int_equal(rig_count_inodes(m.rig), inodes);
    check_memories(&m);
    assert_open_is_clean(m.rig);
    print_message("%u restores, %u names purged, %u times thinned\n", m.restores, m.purged,
                  m.thinned);
    assert_true(has_tried_everything(&m));
    for (size_t i = 0; i < MAX_MEMORIES; i++) VEC_FREE(&m.memories[i].tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_every_time_that_resolves_shows_its_tree_less_what_was_purged, fs_rig_setup,
            teardown),
    };
    return RUN_TESTS(tests);
}
