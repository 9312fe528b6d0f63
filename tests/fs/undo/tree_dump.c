#include "tests/fs/undo/tree_dump.h"

#include <stdio.h>
#include <xxhash.h>

static uint64_t add_xattrs(struct fs_rig *t, struct fs_ref file, uint64_t digest) {
    char names[1 << 10];
    const size_t len = (size_t)assert_ok((int)fs_list_xattrs(t->fs, file, names, sizeof names));
    for (const char *name = names; name < names + len; name += strlen(name) + 1) {
        char value[1 << 10];
        const int size = assert_ok((int)fs_get_xattr(t->fs, file, name, value, sizeof value));
        digest = XXH3_64bits_withSeed(value, (size_t)size, digest);
    }
    return XXH3_64bits_withSeed(names, len, digest);
}

static uint64_t digest_data(struct fs_rig *t, struct fs_ref file) {
    static uint8_t bytes[FS_CHUNK_BYTES];
    uint64_t digest = 0;
    for (int64_t at = 0; (at = fs_seek(t->fs, file, (uint64_t)at, FS_SEEK_DATA)) != -ENXIO;) {
        const int64_t end = fs_seek(t->fs, file, (uint64_t)at, FS_SEEK_HOLE);
        assert_true(at >= 0 && end > at);
        const size_t len = VV_MIN((size_t)(end - at), sizeof bytes);
        assert_int_equal(fs_read(t->fs, file, (uint64_t)at, len, bytes), len);
        digest = XXH3_64bits_withSeed(bytes, len, digest + (uint64_t)at);
        at += (int64_t)len;
    }
    return digest;
}

static uint64_t digest_of(struct fs_rig *t, struct fs_ref file, uint32_t mode) {
    char target[FS_MAX_TARGET + 1] = "";
    if (S_ISLNK(mode)) assert_ok(fs_readlink(t->fs, file, target));
    return add_xattrs(t, file,
                      S_ISREG(mode) ? digest_data(t, file) : XXH3_64bits(target, strlen(target)));
}

struct sitting {
    struct fs_rig *rig;
    tree_dump *out;
    struct fs_ref dir;
    const char *path;
    uint64_t entries;
    uint32_t subdirectories;
};

static void draw(struct fs_rig *t, const char *path, const struct fs_attr *attr, int64_t as_of,
                 tree_dump *out);

static bool draw_entry(void *context, const struct fs_entry *entry) {
    struct sitting *const s = context;
    if (entry->cookie < FS_COOKIE_FIRST_NAME) return true;
    struct fs_attr attr;
    assert_ok(fs_lookup(s->rig->fs, s->dir, entry->name, &attr));
    assert_int_equal(attr.id, entry->id);
    assert_int_equal(attr.mode & S_IFMT, entry->type);
    if (S_ISDIR(attr.mode)) assert_int_equal(attr.parent, s->dir.id);
    s->entries++;
    s->subdirectories += S_ISDIR(attr.mode);
    char path[TREE_DUMP_MAX_PATH];
    const int len =
        snprintf(path, sizeof path, "%s%s%s", s->path, *s->path ? "/" : "", entry->name);
    assert_in_range(len, 1, sizeof path - 1);
    draw(s->rig, path, &attr, s->dir.as_of, s->out);
    return true;
}

static void draw(struct fs_rig *t, const char *path, const struct fs_attr *attr, int64_t as_of,
                 tree_dump *out) {
    struct sitting s = {.rig = t, .out = out, .dir = {attr->id, as_of}, .path = path};
    struct figure figure = {.attr = *attr, .digest = digest_of(t, s.dir, attr->mode)};
    memcpy(figure.path, path, strlen(path) + 1);
    assert_true(VEC_PUSH(out, figure));
    if (!S_ISDIR(attr->mode)) return;
    assert_ok(fs_list(t->fs, s.dir, FS_COOKIE_START, draw_entry, &s));
    assert_int_equal(attr->size, s.entries);
    assert_int_equal(attr->nlink, 2 + s.subdirectories);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static uint32_t count_names(const tree_dump *p, uint64_t id) {
    uint32_t count = 0;
    for (size_t i = 0; i < p->len; i++) count += p->at[i].attr.id == id;
    return count;
}

tree_dump tree_dump_of(struct fs_rig *t, const char *path, int64_t as_of) {
    tree_dump p = {0};
    struct fs_attr top;
    if (!assert_ok(history_path_resolve(rows_of(t), path, as_of, &top, &test_error))) return p;
    top = fs_rig_attr(t, (struct fs_ref){top.id, as_of});
    draw(t, "", &top, as_of, &p);
    VEC_SORT(&p, compare_paths);
    for (size_t i = 0; !*path && i < p.len; i++)
        if (!S_ISDIR(p.at[i].attr.mode))
            assert_int_equal(p.at[i].attr.nlink, count_names(&p, p.at[i].attr.id));
    return p;
}

const char *tree_dump_pick(const tree_dump *p, struct rng *rng, uint32_t type) {
    const size_t first = rng_below(rng, p->len);
    for (size_t i = 0; i < p->len; i++) {
        const struct figure *const f = &p->at[(first + i) % p->len];
        if ((f->attr.mode & S_IFMT) == type) return f->path;
    }
    return NULL;
}

const struct figure *tree_dump_find(const tree_dump *p, const char *path) {
    return p->len ? bsearch(path, p->at, p->len, sizeof *p->at, compare_paths) : NULL;
}

static const char *first_name(const tree_dump *p, uint64_t id) {
    size_t i = 0;
    while (p->at[i].attr.id != id) i++;
    return p->at[i].path;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

void assert_alike_but_for_times(const tree_dump *got, const tree_dump *wanted) {
    for (size_t i = 0; i < VV_MIN(got->len, wanted->len); i++) {
        const struct fs_attr *const a = &got->at[i].attr;
        const struct fs_attr *const b = &wanted->at[i].attr;
        assert_string_equal(got->at[i].path, wanted->at[i].path);
        assert_string_equal(first_name(got, a->id), first_name(wanted, b->id));
        if (got->at[i].digest != wanted->at[i].digest || a->size != b->size || a->pages != b->pages)
            test_fail("/%s has other content", got->at[i].path);
        if (a->mode != b->mode || a->uid != b->uid || a->gid != b->gid || a->rdev != b->rdev ||
            a->known_xattrs != b->known_xattrs)
            test_fail("/%s has other attributes", got->at[i].path);
    }
    assert_int_equal(got->len, wanted->len);
}

void assert_alike(const tree_dump *got, const tree_dump *wanted) {
    assert_alike_but_for_times(got, wanted);
    for (size_t i = 0; i < got->len; i++) {
        const struct fs_attr *const a = &got->at[i].attr;
        const struct fs_attr *const b = &wanted->at[i].attr;
        if (!same_time(a->mtime, b->mtime) || !same_time(a->atime, b->atime))
            test_fail("/%s has other times", got->at[i].path);
    }
}

void assert_restored(struct fs_rig *t, const char *path, const char *original, int64_t as_of) {
    tree_dump got = tree_dump_of(t, path, VARVE_PRESENT);
    tree_dump wanted = tree_dump_of(t, original, as_of);
    assert_alike(&got, &wanted);
    VEC_FREE(&got);
    VEC_FREE(&wanted);
}

void assert_paths(struct fs_rig *t, int64_t as_of, const char *wanted) {
    tree_dump p = tree_dump_of(t, "", as_of);
    struct buf text = {0};
    for (size_t i = 1; i < p.len; i++) {
        if (i > 1) buf_put_u8(&text, ' ');
        buf_put(&text, slice_of_string(p.at[i].path));
    }
    VEC_FREE(&p);
    assert_text(text, wanted);
}
