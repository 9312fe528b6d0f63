#include "tests/fs/history/tree.h"

#include <stdio.h>
#include <xxhash.h>

#include "fs/history/who_diff.h"

static void join(char out[static TREE_MAX_PATH], const char *dir, const char *name) {
    assert_true(snprintf(out, TREE_MAX_PATH, "%s%s%s", dir, *dir && *name ? "/" : "", name) <
                TREE_MAX_PATH);
}

struct reading {
    struct fs_rig *rig;
    tree *nodes;
    const char *path;
    int64_t as_of;
};

static bool read_entry(void *context, const struct fs_entry *entry) {
    struct reading r = *(const struct reading *)context;
    const struct fs_ref file = {entry->id, r.as_of};
    struct node node = {.attr = fs_rig_attr(r.rig, file)};
    join(node.path, r.path, entry->name);
    (void)fs_get_xattr(r.rig->fs, file, TREE_XATTR, &node.xattr, 1);
    static char bytes[4 * FS_CHUNK_BYTES];
    if (S_ISLNK(node.attr.mode)) assert_ok(fs_readlink(r.rig->fs, file, bytes));
    if (S_ISREG(node.attr.mode))
        assert_int_equal(fs_read(r.rig->fs, file, 0, sizeof bytes, bytes), node.attr.size);
    if (!S_ISDIR(node.attr.mode))
        node.content = XXH3_64bits_withSeed(bytes, node.attr.size, node.attr.mode & S_IFMT);
    assert_true(VEC_PUSH(r.nodes, node));
    r.path = node.path;
    if (S_ISDIR(node.attr.mode))
        assert_ok(fs_list(r.rig->fs, file, FS_COOKIE_DOT_DOT, read_entry, &r));
    return true;
}

tree tree_read(struct fs_rig *t, const char *path, int64_t as_of) {
    tree nodes = {0};
    (void)read_entry(&(struct reading){t, &nodes, "", as_of},
                     &(struct fs_entry){.name = "", .id = FS_ROOT_ID});
    const size_t len = strlen(path);
    size_t kept = 0;
    for (size_t i = 0; i < nodes.len; i++) {
        const char *const other = nodes.at[i].path;
        if (len == 0 || (strncmp(other, path, len) == 0 && (!other[len] || other[len] == '/')))
            nodes.at[kept++] = nodes.at[i];
    }
    nodes.len = kept;
    return nodes;
}

const struct node *tree_find(const tree *nodes, const char *path) {
    for (size_t i = 0; i < nodes->len; i++)
        if (strcmp(nodes->at[i].path, path) == 0) return &nodes->at[i];
    return NULL;
}

/* ---- Checking a diff ---- */

struct line {
    enum diff_kind kind;
    char path[TREE_MAX_PATH];
    char old_path[TREE_MAX_PATH];
    unsigned uses;
};

struct check {
    tree old;
    tree new;
    VEC(struct line) lines;
    VEC(const struct node *) fates; /* For each old node, the new one that it became, or NULL. */
};

static int keep_line(void *context, const struct diff_entry *difference) {
    struct check *c = context;
    struct line line = {.kind = difference->kind};
    join(line.path, difference->path, "");
    join(line.old_path, difference->old_path ? difference->old_path : "", "");
    if (c->lines.len > 0) {
        const struct line *last = &c->lines.at[c->lines.len - 1];
        const int order = strcmp(last->path, line.path);
        assert_true(order < 0 || (order == 0 && last->kind < line.kind));
    }
    assert_true(VEC_PUSH(&c->lines, line));
    return 0;
}

/* A rename is found by its old path. */
static const struct line *use_line(const struct check *c, enum diff_kind kind, const char *path) {
    for (size_t i = 0; i < c->lines.len; i++) {
        struct line *const line = &c->lines.at[i];
        if (line->kind != kind) continue;
        if (strcmp(kind == DIFF_RENAMED ? line->old_path : line->path, path) != 0) continue;
        line->uses++;
        return line;
    }
    return NULL;
}

/* What is at the place that the old node's directory has carried its name to. */
static const struct node *find_carried(const struct check *c, const struct node *old) {
    if (old == c->old.at) return tree_find(&c->new, old->path);
    const char *const slash = strrchr(old->path, '/');
    char path[TREE_MAX_PATH] = "";
    if (slash) memcpy(path, old->path, (size_t)(slash - old->path));
    const struct node *const parent = c->fates.at[tree_find(&c->old, path) - c->old.at];
    if (!parent) return NULL;
    join(path, parent->path, slash ? slash + 1 : old->path);
    return tree_find(&c->new, path);
}

static void check_pair(const struct check *c, const struct node *old, const struct node *new) {
    assert_int_equal(S_ISDIR(old->attr.mode), S_ISDIR(new->attr.mode));
    const bool is_modified = old->content != new->content;
    const bool is_touched = !is_modified && !S_ISDIR(old->attr.mode) &&
                            (old->attr.mtime.tv_sec != new->attr.mtime.tv_sec ||
                             old->attr.mtime.tv_nsec != new->attr.mtime.tv_nsec);
    assert_int_equal(use_line(c, DIFF_CONTENT, new->path) != NULL, is_modified);
    assert_int_equal(use_line(c, DIFF_ATTRIBUTES, new->path) != NULL,
                     is_touched || old->xattr != new->xattr ||
                         (old->attr.mode & ALLPERMS) != (new->attr.mode &ALLPERMS));
}

static const struct node *find_fate(const struct check *c, const struct node *old) {
    const struct node *const carried = find_carried(c, old);
    const struct line *const rename = use_line(c, DIFF_RENAMED, old->path);
    if (!rename && !use_line(c, DIFF_DELETED, old->path)) {
        if (!carried) test_fail("no line says where '%s' went", old->path);
        return carried;
    }
    assert_true(S_ISDIR(old->attr.mode) || !carried || S_ISDIR(carried->attr.mode));
    if (!rename) return NULL;
    const struct node *const new = tree_find(&c->new, rename->path);
    assert_true(new &&new != carried &&new->attr.id == old->attr.id);
    return new;
}

/* An inode with one name that is deleted here and added there was renamed. */
static void check_added(const struct check *c, const struct node *new) {
    for (size_t i = 1; new != c->new.at &&i < c->old.len; i++) {
        const struct fs_attr *const old = &c->old.at[i].attr;
        if (!c->fates.at[i] && old->id == new->attr.id)
            assert_true(!S_ISDIR(old->mode) && old->nlink + new->attr.nlink > 2);
    }
}

/* Also frees the check. */
static void check_lines(struct check *c, unsigned *seen) {
    for (size_t i = 0; i < c->old.len; i++) {
        const struct node *const fate = find_fate(c, &c->old.at[i]);
        assert_true(VEC_PUSH(&c->fates, fate));
        if (fate) check_pair(c, &c->old.at[i], fate);
    }
    for (size_t i = 0; i < c->new.len; i++) {
        unsigned origins = use_line(c, DIFF_ADDED, c->new.at[i].path) != NULL;
        if (origins) check_added(c, &c->new.at[i]);
        for (size_t j = 0; j < c->fates.len; j++) origins += c->fates.at[j] == &c->new.at[i];
        assert_int_equal(origins, 1);
    }
    for (size_t i = 0; i < c->lines.len; i++) {
        assert_int_equal(c->lines.at[i].uses, 1);
        *seen |= 1U << c->lines.at[i].kind;
    }
    VEC_FREE(&c->old);
    VEC_FREE(&c->new);
    VEC_FREE(&c->lines);
    VEC_FREE(&c->fates);
}

void tree_check_diff(struct fs_rig *t, const char *path, int64_t from, int64_t to, unsigned *seen) {
    struct check c = {.old = tree_read(t, path, from), .new = tree_read(t, path, to)};
    const int rc = history_diff(
        rows_of(t), &(struct diff_request){.path = path, .visit = keep_line, .context = &c}, from,
        to, &test_error);
    assert_int_equal(rc, c.old.len + c.new.len ? 0 : -ENOENT);
    check_lines(&c, seen);
}

void tree_check_who_diff(struct fs_rig *t, const struct who *who, int64_t from, int64_t to,
                         unsigned *seen) {
    struct check c = {.old = tree_read(t, "", from), .new = tree_read(t, "", to)};
    const struct diff_request request = {.path = "", .visit = keep_line, .context = &c};
    assert_ok(history_diff_who(rows_of(t), &request, who, NULL, &test_error));
    check_lines(&c, seen);
}

/* ---- Checking patches ---- */

struct patched_tree {
    tree nodes;
    VEC(const struct node *) named; /* By some patch. */
};

static bool is_named(const struct patched_tree *side, const struct node *node) {
    for (size_t i = 0; i < side->named.len; i++)
        if (side->named.at[i] == node) return true;
    return false;
}

static const struct node *name_node(struct patched_tree *side, const struct patch_side *patch) {
    if (patch->mode == 0) return NULL;
    const struct node *const node = tree_find(&side->nodes, patch->path);
    if (!node || is_named(side, node)) test_fail("a patch too many for '%s'", patch->path);
    assert_int_equal(patch->mode & S_IFMT, node->attr.mode & S_IFMT);
    assert_int_equal(patch->size, node->attr.size);
    assert_true(VEC_PUSH(&side->named, node));
    return node;
}

static int check_patch(void *context, const struct file_patch *patch) {
    struct patched_tree *const sides = context;
    const struct node *const old = name_node(&sides[0], &patch->old);
    const struct node *const new = name_node(&sides[1], &patch->new);
    if (old && S_ISCHR(old->attr.mode))
        assert_int_equal(patch->omission, OMITTED_SPECIAL); /* No patch can even move it. */
    else if (old && new)
        assert_int_equal(patch->omission || patch->counts.added || patch->counts.removed,
                         old->content != new->content);
    return 0;
}

static void check_unnamed(const struct patched_tree *side, const struct patched_tree *far) {
    for (const struct node *at = side->nodes.at; at < side->nodes.at + side->nodes.len; at++) {
        if (S_ISDIR(at->attr.mode) || is_named(side, at)) continue;
        const struct node *const twin = tree_find(&far->nodes, at->path);
        if (!twin || is_named(far, twin) || twin->content != at->content)
            test_fail("no patch for '%s'", at->path);
    }
}

void tree_check_patches(struct fs_rig *t, const struct who *who, int64_t from, int64_t to) {
    struct patched_tree sides[] = {{.nodes = tree_read(t, "", from)},
                                   {.nodes = tree_read(t, "", to)}};
    const struct diff_request request = {.path = "", .visit_patch = check_patch, .context = sides};
    assert_ok(who ? history_diff_who(rows_of(t), &request, who, NULL, &test_error)
                  : history_diff(rows_of(t), &request, from, to, &test_error));
    check_unnamed(&sides[0], &sides[1]);
    check_unnamed(&sides[1], &sides[0]);
    for (size_t i = 0; i < VV_COUNT(sides); i++) {
        VEC_FREE(&sides[i].nodes);
        VEC_FREE(&sides[i].named);
    }
}
