#include "tests/fs/fsck/sample.h"

#include <stdio.h>
#include <xxhash.h>

enum {
    FIRST_FILES = 350, /* Enough for several blocks in a sorted file. */
    CHANGES_PER_MOMENT = 60,
    DIRECTORIES = 12,
    MAX_FILE_BYTES = 4 * FS_CHUNK_BYTES,
};

/* ---- Reading ---- */

static bool add_name(void *sum, const struct fs_entry *entry) {
    *(uint64_t *)sum += XXH3_64bits_withSeed(entry->name, strlen(entry->name), entry->id);
    return true;
}

static int read_inode(struct fs *fs, struct fs_ref file, uint32_t mode, struct reading *out) {
    static char bytes[MAX_FILE_BYTES];
    *out = (struct reading){.id = file.id, .mode = mode};
    ssize_t len = fs_get_xattr(fs, file, "user.x", bytes, sizeof bytes);
    if (len < 0 && len != -ENODATA) return (int)len;
    if (len > 0) out->xattrs = XXH3_64bits(bytes, (size_t)len);
    if (S_ISDIR(mode)) return fs_list(fs, file, FS_COOKIE_START, add_name, &out->content);
    len = S_ISLNK(mode) ? fs_readlink(fs, file, bytes) : fs_read(fs, file, 0, sizeof bytes, bytes);
    if (len < 0) return (int)len;
    size_t size = S_ISLNK(mode) ? strlen(bytes) : (size_t)len;
    out->content = XXH3_64bits(bytes, size);
    while (size > 0 && bytes[size - 1] == '\0') size--;
    out->trimmed = XXH3_64bits(bytes, size);
    return 0;
}

int sample_read(struct fs *fs, const struct item *item, int64_t as_of, struct reading *out) {
    struct fs_attr attr;
    const int rc = item->dir ? fs_lookup(fs, (struct fs_ref){item->dir, as_of}, item->name, &attr)
                             : fs_getattr(fs, (struct fs_ref){FS_ROOT_ID, as_of}, &attr);
    return rc < 0 ? rc : read_inode(fs, (struct fs_ref){attr.id, as_of}, attr.mode, out);
}

bool sample_has_version(const struct sample *s, const struct reading *reading) {
    for (size_t i = 0; i < s->versions.len; i++)
        if (s->versions.at[i].id == reading->id && s->versions.at[i].content == reading->content)
            return true;
    return false;
}

/* ---- Making ---- */

struct maker {
    struct sample *sample;
    struct fs_rig *t;
    struct rng *rng;
    VEC(struct item) dirs;
    VEC(struct item) files;
    unsigned names;
};

static struct fs_name name_of(const struct item *item) {
    return (struct fs_name){item->dir, item->name};
}

static struct item new_name(struct maker *m, const struct item *dir) {
    struct item item = {.dir = dir->reading.id};
    snprintf(item.name, sizeof item.name, "n%u", m->names++);
    memcpy(item.dir_name, dir->name, sizeof item.dir_name);
    return item;
}

/* The last directory keeps no history, and nothing can move into or out of it. */
static struct item new_name_beside(struct maker *m, const struct item *file) {
    const bool keeps_history = file ? fs_keeps_history(file->reading.id) : !rng_one_in(m->rng, 15);
    return new_name(
        m, &m->dirs.at[keeps_history ? rng_below(m->rng, m->dirs.len - 1) : m->dirs.len - 1]);
}

static void note_version(struct maker *m, struct item *file) {
    assert_ok(sample_read(m->t->fs, file, VARVE_PRESENT, &file->reading));
    assert_true(VEC_PUSH(&m->sample->versions, file->reading));
}

static size_t some_size(struct maker *m) {
    return rng_below(m->rng, rng_one_in(m->rng, 25) ? 2 * FS_CHUNK_BYTES : 600) + 1;
}

static void add_file(struct maker *m) {
    struct item file = new_name_beside(m, NULL);
    const struct fs_new what = {.mode = rng_one_in(m->rng, 20) ? S_IFLNK | 0777 : S_IFREG | 0644,
                                .target = file.name};
    struct fs_attr attr;
    assert_ok(fs_create(m->t->fs, name_of(&file), &what, &attr));
    note_version(m, &file);
    if (S_ISREG(attr.mode)) rig_overwrite(m->t, attr.id, rng_next(m->rng), 0, some_size(m));
    note_version(m, &file);
    assert_true(VEC_PUSH(&m->files, file));
}

static void change_names(struct maker *m, struct item *file) {
    struct fs *const fs = m->t->fs;
    struct item other = new_name_beside(m, file);
    other.reading = file->reading;
    struct fs_attr attr;
    const uint32_t choice = rng_below(m->rng, 5);
    if (choice == 0) {
        assert_ok(fs_link(fs, file->reading.id, name_of(&other), &attr));
        assert_true(VEC_PUSH(&m->files, other));
    } else if (choice < 3) {
        assert_ok(fs_rename(fs, name_of(file), name_of(&other), FS_RENAME_REPLACE));
        *file = other;
    } else {
        assert_ok(fs_unlink(fs, name_of(file)));
        fs_forget(fs, file->reading.id);
        *file = m->files.at[--m->files.len];
    }
}

static void change_content(struct maker *m, struct item *file) {
    const uint64_t id = file->reading.id;
    const uint64_t seed = rng_next(m->rng);
    if (rng_one_in(m->rng, 4))
        assert_ok(fs_set_xattr(m->t->fs, id, "user.x", slice_of(&seed, sizeof seed), 0));
    else if (rng_one_in(m->rng, 5))
        fs_rig_truncate(m->t, id, some_size(m));
    else
        rig_overwrite(m->t, id, seed, rng_one_in(m->rng, 2) ? 0 : some_size(m) - 1, some_size(m));
    note_version(m, file);
}

static void change(struct maker *m) {
    mem_env_pass_time(m->t->env, VV_NS_PER_MS);
    /* Mostly a few files, so that their versions lie in many sorted files. */
    struct item *const file =
        &m->files.at[rng_below(m->rng, rng_one_in(m->rng, 2) ? 20 : m->files.len)];
    if (rng_one_in(m->rng, 6))
        add_file(m);
    else if (rng_one_in(m->rng, 3) || !S_ISREG(file->reading.mode))
        change_names(m, file);
    else
        change_content(m, file);
}

static void record_moment(struct maker *m, size_t index) {
    struct sample *const s = m->sample;
    const int64_t time = fs_rig_moment(m->t);
    const int64_t as_of = s->moments[index].time =
        index + 1 < SAMPLE_MOMENTS ? time : VARVE_PRESENT;
    for (size_t i = 0; i < m->dirs.len + m->files.len; i++) {
        struct item item = i < m->dirs.len ? m->dirs.at[i] : m->files.at[i - m->dirs.len];
        if (as_of != VARVE_PRESENT && !fs_keeps_history(item.reading.id)) continue;
        assert_ok(sample_read(m->t->fs, &item, as_of, &item.reading));
        assert_true(VEC_PUSH(&s->moments[index].items, item));
    }
}

static void make_directories(struct maker *m) {
    assert_true(VEC_PUSH(&m->dirs, (struct item){.reading.id = FS_ROOT_ID}));
    for (int i = 1; i <= DIRECTORIES; i++) {
        struct item dir = new_name(m, &m->dirs.at[rng_below(m->rng, m->dirs.len)]);
        dir.reading.id =
            (i < DIRECTORIES ? fs_rig_mkdir : rig_mkdir_history_off)(m->t, name_of(&dir));
        assert_true(VEC_PUSH(&m->dirs, dir));
    }
}

void sample_make(struct sample *s, struct rng *rng) {
    void *state = NULL;
    fs_rig_setup(&state);
    struct maker m = {.sample = s, .t = state, .rng = rng};
    make_directories(&m);
    for (int i = 0; i < FIRST_FILES; i++) add_file(&m);
    for (size_t i = 0; i < SAMPLE_MOMENTS; i++) {
        if (i == 2) fs_rig_reopen(m.t);
        assert_ok(varve_flush(m.t->db, &test_error));
        for (int j = 0; j < CHANGES_PER_MOMENT / (i + 1 < SAMPLE_MOMENTS ? 1 : 2); j++) change(&m);
        record_moment(&m, i);
    }
    (void)fs_rig_moment(m.t); /* Tells the log that what came before was synced. */
    s->crashed = mem_env_clone(m.t->env);
    rig_close(m.t);
    s->closed = mem_env_clone(m.t->env);
    fs_rig_teardown(&state);
    VEC_FREE(&m.dirs);
    VEC_FREE(&m.files);
}

void sample_free(struct sample *s) {
    mem_env_free(s->closed);
    mem_env_free(s->crashed);
    for (size_t i = 0; i < SAMPLE_MOMENTS; i++) VEC_FREE(&s->moments[i].items);
    VEC_FREE(&s->versions);
}
