/* Random histories of trees with mixed permissions. The cache, logs and diffs are compared with
 * what access_check_path says of each path, which is what the views go by. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <stdlib.h>

#include "fs/core/acl.h"
#include "fs/core/branches.h"
#include "fs/history/history.h"
#include "fs/history/log.h"
#include "fs/history/who_diff.h"
#include "fs/views/access_cache.h"
#include "tests/fs/history/history_rig.h"
#include "tests/support/rng.h"

enum {
    STEPS = 120,
    PATH_SIZE = 96,
    MAX_DEPTH = 4,
    READER = 60001, /* Who is in the group of that number. */
    STRANGER,
    ALL_PARTS = VISIBLE_NAME | VISIBLE_ATTRIBUTES | VISIBLE_CONTENT | VISIBLE_SEARCH,
};

struct item {
    char path[PATH_SIZE];
    uint64_t dir;
    struct fs_attr attr;
    unsigned parts;
};

struct listing {
    int64_t time;
    VEC(struct item) items; /* Each directory before what it holds. */
};

struct model {
    struct fs_rig *rig;
    struct rng rng;
    struct fs *tree;
    struct access_rules rules;
    char top[PATH_SIZE];
    struct listing past[STEPS];
    struct access_cache *cache;
    const struct listing *from; /* Of the diff at hand. */
    const struct listing *to;
    struct buf seen;
};

static enum membership is_readers_group(void *request, gid_t group) {
    (void)request;
    return group == READER ? MEMBERSHIP_HELD : MEMBERSHIP_NONE;
}

static const struct caller reader = {.uid = READER, .membership = is_readers_group};

static const char *last_name(const char *path) {
    const char *const slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static struct fs_name name_of(const struct item *item) {
    return (struct fs_name){item->dir, last_name(item->path)};
}

/* ---- Listing a tree ---- */

struct lister {
    struct model *model;
    struct listing *listing;
    struct item dir;
};

static bool add_item(void *context, const struct fs_entry *entry) {
    struct lister *const l = context;
    struct item item = {.dir = l->dir.attr.id};
    assert_true(snprintf(item.path, PATH_SIZE, "%s%s%s", l->dir.path, *l->dir.path ? "/" : "",
                         entry->name) < PATH_SIZE);
    assert_ok(fs_getattr(l->model->tree, (struct fs_ref){entry->id, l->listing->time}, &item.attr));
    assert_true(VEC_PUSH(&l->listing->items, item));
    return true;
}

static struct listing list_tree(struct model *m, int64_t time) {
    struct listing listing = {.time = time};
    const struct item root = {.attr = {.id = FS_ROOT_ID, .mode = S_IFDIR}};
    assert_true(VEC_PUSH(&listing.items, root));
    for (size_t i = 0; i < listing.items.len; i++) {
        struct lister lister = {m, &listing, listing.items.at[i]};
        if (!S_ISDIR(lister.dir.attr.mode)) continue;
        assert_ok(fs_list(m->tree, (struct fs_ref){lister.dir.attr.id, time}, FS_COOKIE_DOT_DOT,
                          add_item, &lister));
    }
    return listing;
}

static const struct item *find(const struct listing *listing, const char *path) {
    for (size_t i = 0; i < listing->items.len; i++)
        if (strcmp(listing->items.at[i].path, path) == 0) return &listing->items.at[i];
    return NULL;
}

static unsigned parts_of(const struct listing *listing, const char *path) {
    const struct item *const item = find(listing, path);
    return item ? item->parts : 0;
}

/* ---- Making history ---- */

static void set_acl(struct model *m, uint64_t id) {
    const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } acl = {{POSIX_ACL_XATTR_VERSION},
             {{ACL_USER_OBJ, 7, 0},
              {ACL_USER, rng_one_in(&m->rng, 2) ? 5 : (uint16_t)rng_below(&m->rng, 8), READER},
              {ACL_GROUP_OBJ, 5, 0},
              {ACL_MASK, 5, 0},
              {ACL_OTHER, 5, 0}}};
    assert_ok(fs_set_xattr(m->tree, id, ACL_ACCESS_NAME, slice_of(&acl, sizeof acl), 0));
}

static struct fs_attr random_permissions(struct model *m) {
    static const uint32_t modes[] = {0755, 0755, 0755, 0755, 0755, 0750, 0711, 0744, 0700};
    struct fs_attr attr = {.mode = RNG_PICK(&m->rng, modes)};
    attr.uid = rng_one_in(&m->rng, 4) ? READER : STRANGER;
    attr.gid = rng_one_in(&m->rng, 2) ? READER : STRANGER;
    return attr;
}

static void save(struct model *m, uint64_t id) {
    const uint64_t bytes = rng_next(&m->rng);
    assert_ok(fs_open_file(m->tree, id));
    assert_ok(fs_write(m->tree, id, rng_below(&m->rng, 64), slice_of(&bytes, sizeof bytes)));
    assert_ok(fs_flush(m->tree, id));
    fs_release(m->tree, id);
}

/* A change that the filesystem refuses, such as to a name that is taken, is just no change. */
static void change(struct model *m, const struct listing *now) {
    const struct item *const item = &now->items.at[rng_below(&m->rng, now->items.len)];
    const struct item *dir = NULL;
    while (!dir || !S_ISDIR(dir->attr.mode) || strlen(dir->path) > MAX_DEPTH * strlen("ab/"))
        dir = &now->items.at[rng_below(&m->rng, now->items.len)];
    char name[] = {(char)('a' + rng_below(&m->rng, 3)), '\0', '\0'};
    if (rng_one_in(&m->rng, 2)) name[1] = (char)('a' + rng_below(&m->rng, 26));
    const struct fs_name to = {dir->attr.id, name};
    const bool is_file = S_ISREG(item->attr.mode);
    struct fs_attr attr = random_permissions(m);
    struct fs_new new = {.mode = attr.mode, .uid = attr.uid, .gid = attr.gid};
    const uint32_t kind = rng_below(&m->rng, item->dir ? 12 : 5);
    if (kind < 5) {
        new.mode |= kind < 2 ? S_IFDIR : S_IFREG;
        (void)fs_create(m->tree, to, &new, &attr);
    } else if (kind < 7) {
        (void)fs_rename(m->tree, name_of(item), to, FS_RENAME_REPLACE);
    } else if (kind == 7) {
        (void)(is_file ? fs_unlink : fs_rmdir)(m->tree, name_of(item));
    } else if (kind < 10 && is_file) {
        if (rng_one_in(&m->rng, 4))
            (void)fs_link(m->tree, item->attr.id, to, &attr);
        else
            save(m, item->attr.id);
    } else if (kind == 10) {
        set_acl(m, item->attr.id);
    } else {
        assert_ok(fs_setattr(m->tree, item->attr.id, FS_SET_MODE | FS_SET_UID | FS_SET_GID, &attr,
                             &(struct fs_attr){0}));
    }
}

static void make_history(struct model *m, unsigned branches) {
    static const char *const names[] = {"child", "grandchild"};
    struct listing now = list_tree(m, VARVE_PRESENT);
    struct fs *const main_tree = m->tree;
    int64_t times[STEPS];
    for (unsigned step = 0, forks = 0; step < STEPS; step++) {
        if (forks < branches && step == STEPS / 2 + forks * STEPS / 4) {
            struct fs *const parent = m->tree;
            assert_ok(fs_branch_create(parent, names[forks], VARVE_PRESENT, &test_error));
            for (int i = 0; i < STEPS / 8; i++) { /* The parent goes its own way. */
                change(m, &now);
                VEC_FREE(&now.items);
                now = list_tree(m, VARVE_PRESENT);
            }
            assert_ok(fs_branch_open(main_tree, names[forks++], &m->tree, &test_error));
            fs_branch_release(parent);
        } else {
            fs_rig_act_as(rng_one_in(&m->rng, 3) ? READER : STRANGER, "test", 0);
            change(m, &now);
        }
        times[step] = fs_rig_moment(m->rig);
        VEC_FREE(&now.items);
        now = list_tree(m, VARVE_PRESENT);
    }
    VEC_FREE(&now.items);
    for (unsigned step = 0; step < STEPS; step++) m->past[step] = list_tree(m, times[step]);
}

/* ---- What the views would show ---- */

static bool allows(const struct model *m, const char *path, int64_t time, int rights) {
    const int rc = access_check_path(&m->rules, reader, path, time, rights);
    if (rc != -EACCES) assert_ok(rc);
    return rc == 0;
}

static void judge(const struct model *m, struct listing *listing) {
    for (struct item *item = listing->items.at; item < listing->items.at + listing->items.len;
         item++) {
        char parent[PATH_SIZE];
        const size_t len = (size_t)(last_name(item->path) - item->path);
        (void)snprintf(parent, sizeof parent, "%.*s", len ? (int)len - 1 : 0, item->path);
        const unsigned listable = VISIBLE_NAME | VISIBLE_CONTENT;
        const bool is_inside = fs_path_is_within(item->path, m->top);
        item->parts = 0;
        if (!is_inside) continue;
        const bool is_top = strcmp(item->path, m->top) == 0;
        if ((!is_top || S_ISDIR(item->attr.mode)) && allows(m, item->path, listing->time, F_OK)) {
            item->parts |= VISIBLE_ATTRIBUTES;
            if (allows(m, item->path, listing->time, R_OK)) item->parts |= VISIBLE_CONTENT;
            if (allows(m, item->path, listing->time, X_OK)) item->parts |= VISIBLE_SEARCH;
        }
        if (!is_top) {
            if ((parts_of(listing, parent) & listable) == listable) item->parts |= VISIBLE_NAME;
        } else { /* Whether the way to the top was open has no simpler model. */
            item->parts |= (unsigned)assert_ok(
                access_cache_ask_path(m->cache, m->top, listing->time, VISIBLE_NAME, &test_error));
            assert_true(item->parts & VISIBLE_NAME || item->parts == 0);
        }
    }
}

static void check_cache(const struct model *m, const struct listing *listing) {
    for (size_t i = 0; i < listing->items.len; i++) {
        const struct item *const item = &listing->items.at[i];
        const struct fs_ref file = {item->attr.id, listing->time};
        unsigned parts = (unsigned)assert_ok(
            access_cache_ask(m->cache, name_of(item), file, ALL_PARTS, &test_error));
        if (fs_path_is_within(m->top, item->path) && strcmp(m->top, item->path) != 0)
            parts &= ~(unsigned)VISIBLE_NAME;
        if (parts != item->parts) test_fail("/%s shows %u, not %u", item->path, parts, item->parts);
    }
}

/* ---- Diffs ---- */

static void assert_named(const struct listing *listing, const char *path) {
    if (!(parts_of(listing, path) & VISIBLE_NAME)) test_fail("/%s should be hidden", path);
}

static void note(struct model *m, char sign, const char *path) {
    text_add(&m->seen, "%c%s|", sign, path);
}

static bool was_noted(const struct model *m, char sign, const char *path) {
    char text[PATH_SIZE + 2];
    const int len = snprintf(text, sizeof text, "%c%s|", sign, path);
    return m->seen.len > 0 && memmem(m->seen.ptr, m->seen.len, text, (size_t)len);
}

static int check_line(void *context, const struct diff_entry *line) {
    struct model *const m = context;
    assert_named(line->kind == DIFF_DELETED ? m->from : m->to, line->path);
    if (line->old_path) assert_named(m->from, line->old_path);
    return 0;
}

static void check_side(struct model *m, const struct listing *listing, char sign,
                       const struct file_patch *patch, const struct patch_side *side) {
    if (!side->mode) return;
    assert_named(listing, side->path);
    note(m, sign, side->path);
    const unsigned parts = parts_of(listing, side->path);
    assert_int_equal(side->size == SIZE_HIDDEN, !(parts & VISIBLE_ATTRIBUTES));
    if (parts & VISIBLE_CONTENT) return;
    assert_true(patch->omission == OMITTED_UNREADABLE || patch->omission == OMITTED_NOTHING);
    assert_int_equal(patch->hunks.len + patch->counts.added + patch->counts.removed, 0);
}

static int check_patch(void *context, const struct file_patch *patch) {
    struct model *const m = context;
    check_side(m, m->from, '-', patch, &patch->old);
    check_side(m, m->to, '+', patch, &patch->new);
    return 0;
}

/* Each file that shows on one side only, or has another size, must be in the patch. */
static void assert_complete(const struct model *m, const struct listing *near, char sign,
                            const struct listing *far) {
    for (size_t i = 0; i < near->items.len; i++) {
        const struct item *const item = &near->items.at[i];
        const struct item *const other = find(far, item->path);
        if (S_ISDIR(item->attr.mode) || !(item->parts & VISIBLE_NAME)) continue;
        const bool is_there = other && other->parts & VISIBLE_NAME && !S_ISDIR(other->attr.mode);
        const bool differs = !is_there || (item->parts & other->parts & VISIBLE_ATTRIBUTES &&
                                           item->attr.size != other->attr.size);
        if (differs && !was_noted(m, sign, item->path))
            test_fail("the patch lacks %c/%s", sign, item->path);
    }
}

static void check_diff(struct model *m) {
    m->from = &m->past[rng_below(&m->rng, STEPS)];
    m->to = &m->past[rng_below(&m->rng, STEPS)];
    struct diff_request request = {.path = m->top,
                                   .visit = check_line,
                                   .wants_hunks = true,
                                   .context = m,
                                   .visibility = access_cache_visibility(m->cache)};
    const struct rows *const rows = fs_rows(m->tree);
    const int rc = history_diff(rows, &request, m->from->time, m->to->time, &test_error);
    if (!((parts_of(m->from, m->top) | parts_of(m->to, m->top)) & VISIBLE_NAME)) {
        assert_fails(rc, -ENOENT);
        return;
    }
    assert_ok(rc);
    request.visit_patch = check_patch;
    buf_clear(&m->seen);
    assert_ok(history_diff(rows, &request, m->from->time, m->to->time, &test_error));
    assert_complete(m, m->from, '-', m->to);
    assert_complete(m, m->to, '+', m->from);
}

/* Its paths are those of no one time, but each of their names must have been visible. */
static void assert_made_of_visible_names(const struct model *m, const char *path) {
    for (char name[FS_MAX_NAME + 1]; path && *path;) {
        path = fs_path_take_name(path, name);
        bool was_visible = strstr(m->top, name) != NULL;
        for (const struct listing *l = m->past; l < m->past + STEPS; l++)
            for (size_t i = 0; !was_visible && i < l->items.len; i++)
                was_visible = l->items.at[i].parts & VISIBLE_NAME &&
                              strcmp(last_name(l->items.at[i].path), name) == 0;
        if (!was_visible) test_fail("'%s' should be hidden", name);
    }
}

static int check_actors_line(void *context, const struct diff_entry *line) {
    assert_made_of_visible_names(context, line->path);
    assert_made_of_visible_names(context, line->old_path);
    return 0;
}

static int check_actors_patch(void *context, const struct file_patch *patch) {
    assert_made_of_visible_names(context, patch->old.path);
    assert_made_of_visible_names(context, patch->new.path);
    return 0;
}

static void check_actors_diff(struct model *m) {
    struct diff_request request = {.path = m->top,
                                   .visit = check_actors_line,
                                   .context = m,
                                   .visibility = access_cache_visibility(m->cache)};
    const struct who who = {
        .has_user = true, .uid = STRANGER, .since = m->past[rng_below(&m->rng, STEPS)].time};
    assert_ok(history_diff_who(fs_rows(m->tree), &request, &who, NULL, &test_error));
    request.visit_patch = check_actors_patch;
    assert_ok(history_diff_who(fs_rows(m->tree), &request, &who, NULL, &test_error));
}

/* ---- Logs ---- */

/* Sets `from` and `to` to the listings around the event's step. */
static void find_step(struct model *m, const struct log_event *event) {
    for (m->to = m->past + 1; m->to->time < event->time;) m->to++;
    m->from = m->to - 1;
}

static void note_event(struct model *m, const struct log_event *event, const char *path) {
    note(m, (char)('0' + (event->time - m->past[0].time) % 61), path);
}

static int check_event(void *context, const struct log_event *event) {
    struct model *const m = context;
    find_step(m, event);
    const struct listing *const listing = event->kind == EVENT_DELETED ? m->from : m->to;
    if (fs_path_is_within(event->path, m->top)) assert_named(listing, event->path);
    if (event->old_path && fs_path_is_within(event->old_path, m->top))
        assert_named(m->from, event->old_path);
    assert_true(fs_path_is_within(event->path, m->top) || fs_path_is_within(m->top, event->path));
    assert_int_equal(event->size == SIZE_HIDDEN,
                     !(parts_of(listing, event->path) & VISIBLE_ATTRIBUTES));
    note_event(m, event, event->path);
    return 0;
}

static int check_owners_event(void *context, const struct log_event *event) {
    struct model *const m = context;
    find_step(m, event);
    const bool is_of_name = event->kind == EVENT_CREATED || event->kind == EVENT_RENAMED ||
                            event->kind == EVENT_DELETED;
    const unsigned needed = VISIBLE_NAME | (is_of_name ? 0 : VISIBLE_ATTRIBUTES);
    const unsigned parts = parts_of(event->kind == EVENT_DELETED ? m->from : m->to, event->path);
    const char sign = (char)('0' + (event->time - m->past[0].time) % 61);
    if ((parts & needed) == needed && !was_noted(m, sign, event->path))
        test_fail("the log lacks event %d of /%s", event->kind, event->path);
    return 0;
}

static void check_log(struct model *m) {
    struct log_request request = {.path = m->top,
                                  .who.since = m->past[0].time,
                                  .visit = check_event,
                                  .context = m,
                                  .visibility = access_cache_visibility(m->cache)};
    buf_clear(&m->seen);
    assert_ok(history_log(fs_rows(m->tree), &request, &test_error));
    request.visit = check_owners_event;
    request.visibility = (struct visibility){0};
    assert_ok(history_log(fs_rows(m->tree), &request, &test_error));
}

/* ---- The whole ---- */

static void check_from(struct model *m, const struct item *top) {
    m->rules = (struct access_rules){m->tree, .is_shared = true, .top = top->attr.id};
    memcpy(m->top, top->path, PATH_SIZE);
    assert_ok(access_cache_open(&m->rules, reader, m->top, &m->cache, &test_error));
    for (size_t i = 0; i < STEPS; i++) judge(m, &m->past[i]);
    for (size_t i = 0; i < STEPS; i++) check_cache(m, &m->past[i]);
    for (size_t i = 0; i < STEPS / 4; i++) check_cache(m, &m->past[rng_below(&m->rng, STEPS)]);
    for (size_t i = 0; i < STEPS / 8; i++) check_diff(m);
    check_actors_diff(m);
    check_log(m);
    access_cache_close(m->cache);
}

static void run_model(struct rng *rng, unsigned branches) {
    void *state = NULL;
    assert_int_equal(fs_rig_setup(&state), 0);
    struct model *const m = test_alloc(sizeof *m);
    m->rig = state;
    m->rng = rng_fork(rng);
    m->tree = m->rig->fs;
    make_history(m, branches);
    const struct listing *const last = &m->past[STEPS - 1];
    check_from(m, &last->items.at[0]);
    const struct item *top = &last->items.at[rng_below(&m->rng, last->items.len)];
    while (!S_ISDIR(top->attr.mode)) top--;
    check_from(m, top);
    fs_branch_release(m->tree);
    for (size_t i = 0; i < STEPS; i++) VEC_FREE(&m->past[i].items);
    buf_free(&m->seen);
    free(m);
    actor_set_current(NULL);
    assert_int_equal(fs_rig_teardown(&state), 0);
}

static void test_logs_and_diffs_show_what_views_would(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    for (uint64_t round = 0; round < test_setting("VARVE_ROUNDS", 3); round++)
        run_model(&rng, (unsigned)(round % 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_logs_and_diffs_show_what_views_would),
    };
    return RUN_TESTS(tests);
}
