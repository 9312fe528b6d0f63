#include "fs/undo/units.h"

#include "base/cursor.h"
#include "fs/core/chunks.h"
#include "fs/history/links.h"

const char *const units_journal_suffixes[] = {"-journal", "-wal", "-shm", NULL};

/* The length of what comes before the suffix, or 0 if the name does not end in that. */
static size_t stem_len(const char *name, const char *suffix) {
    const size_t len = strlen(name);
    const size_t stem = len - VV_MIN(len, strlen(suffix));
    return strcmp(name + stem, suffix) == 0 ? stem : 0;
}

size_t units_database_name_len(const char *name) {
    size_t len = 0;
    for (const char *const *suffix = units_journal_suffixes; !len && *suffix; suffix++)
        len = stem_len(name, *suffix);
    return len;
}

bool units_is_log_name(const char *name) {
    return stem_len(name, "-wal") > 0;
}

static int read_head(const struct rows *rows, const struct inode_version *file, uint8_t *out,
                     size_t len, vv_error *err) {
    return chunks_read(rows, (struct fs_ref){file->attr.id, file->as_of}, (struct span){0, len},
                       out, err);
}

bool units_is_database(const struct rows *rows, const struct inode_version *file) {
    static const char magic[] = SQLITE_MAGIC;
    uint8_t head[sizeof magic];
    vv_error ignored; /* A damaged file is the very one that needs restoring. */
    return S_ISREG(file->attr.mode) && file->attr.size >= sizeof head &&
           read_head(rows, file, head, sizeof head, &ignored) == 0 &&
           memcmp(head, magic, sizeof magic) == 0;
}

/* The header of each kind holds a NUL, which somebody's "travel-journal" does not. */
bool units_may_be_journal(const struct rows *rows, const struct inode_version *file) {
    uint8_t head[32];
    vv_error ignored;
    if (!S_ISREG(file->attr.mode) || file->attr.size == 0) return S_ISREG(file->attr.mode);
    const size_t len = (size_t)VV_MIN(file->attr.size, sizeof head);
    return read_head(rows, file, head, len, &ignored) == 0 && memchr(head, '\0', len);
}

int units_is_checkpointed(const struct rows *rows, const struct inode_version *log,
                          struct period within, int64_t present, vv_error *err) {
    if (log->attr.size == 0 || !units_may_be_journal(rows, log)) return 0;
    struct link_name link;
    int rc =
        rows_get_link(rows, (struct fs_ref){log->attr.id, log->as_of}, &link.dir, link.name, err);
    if (rc <= 0 || !units_is_log_name(link.name)) return VV_MIN(rc, 0);
    link.name[units_database_name_len(link.name)] = '\0';
    struct fs_attr db = {0};
    rc = history_look_up(rows, link_name_of(&link), log->as_of, &db, err);
    if (rc > 0) rc = rows_get_attr(rows, (struct fs_ref){db.id, present}, &db, err);
    if (rc <= 0 || db.nlink == 0) return VV_MIN(rc, 0);
    struct inode_version before = {.as_of = within.from};
    struct inode_version after = {.as_of = within.until};
    rc = rows_get_attr(rows, (struct fs_ref){db.id, before.as_of}, &before.attr, err);
    if (rc > 0) rc = history_get_attr(rows, (struct fs_ref){db.id, after.as_of}, &after.attr, err);
    if (rc > 0) rc = history_same_content(rows, &before, &after, err);
    return rc < 0 ? rc : !rc;
}

int units_is_directory(units_name_test *holds, void *context, vv_error *err) {
    static const char *const signs[][3] = {{"HEAD", "objects", "refs"},
                                           {"PG_VERSION", "global", "base"}};
    int rc = 0;
    for (size_t kind = 0; rc == 0 && kind < VV_COUNT(signs); kind++) {
        rc = 1;
        for (size_t i = 0; rc > 0 && i < VV_COUNT(signs[kind]); i++)
            rc = holds(context, signs[kind][i], err);
    }
    return rc;
}

bool units_is_lock_name(const char *name) {
    return stem_len(name, ".lock") > 0;
}

bool units_holds_git_locks(const char *name) {
    static const char *const dirs[] = {"info", "logs",     "modules",  "objects",
                                       "refs", "reftable", "worktrees"};
    for (size_t i = 0; i < VV_COUNT(dirs); i++)
        if (strcmp(name, dirs[i]) == 0) return true;
    return false;
}

bool units_is_incidental(const char *name) {
    return units_is_lock_name(name) || stem_len(name, "-shm") || strcmp(name, "FETCH_HEAD") == 0;
}

/* ---- git's index, as gitformat-index(5) describes it ---- */

enum {
    MAX_INDEX_BYTES = 64 << 20,
    INDEX_SIGNATURE = 0x44495243, /* "DIRC" */
    BYTES_BEFORE_MODE = 24,       /* Two times, the device and the inode number. */
    BYTES_AFTER_MODE = 12,        /* The owner, the group and the size. */
    FLAG_EXTENDED = 0x40,         /* In the first byte of an entry's flags. */
    ENTRY_ALIGNMENT = 8,
    UNPADDED_VERSION = 4,
    SHA1_BYTES = 20,
    SHA256_BYTES = 32,
};

struct index_entry {
    uint32_t mode;
    vv_slice staged; /* The object's name, the flags and the path. */
};

static struct index_entry take_entry(struct cursor *c, uint32_t version, size_t hash_bytes) {
    const size_t before = c->rest.len;
    (void)cursor_take(c, BYTES_BEFORE_MODE);
    struct index_entry entry = {.mode = cursor_u32(c)};
    (void)cursor_take(c, BYTES_AFTER_MODE);
    entry.staged = c->rest;
    (void)cursor_take(c, hash_bytes);
    (void)cursor_take(c, cursor_u8(c) & FLAG_EXTENDED ? 3 : 1);
    if (version == UNPADDED_VERSION) (void)cursor_varint(c);
    while (cursor_u8(c) != '\0') continue;
    entry.staged.len -= c->rest.len;
    if (version != UNPADDED_VERSION) (void)cursor_take(c, (c->rest.len - before) % ENTRY_ALIGNMENT);
    return entry;
}

/* Skips the extensions. Those whose names start with a capital are caches, and the others say
 * something about what is staged. Returns those others, and what follows them. */
static vv_slice take_extensions(struct cursor *c, size_t hash_bytes) {
    vv_slice needed = SLICE_EMPTY;
    while (!c->bad && c->rest.len > hash_bytes) {
        if (!needed.ptr && (c->rest.ptr[0] < 'A' || c->rest.ptr[0] > 'Z'))
            needed = slice_head(c->rest, c->rest.len - hash_bytes);
        (void)cursor_u32(c);
        (void)cursor_take(c, cursor_u32(c));
    }
    (void)cursor_take(c, hash_bytes);
    return needed;
}

static bool stage_alike(vv_slice one, vv_slice other, size_t hash_bytes) {
    struct cursor a = cursor_over(one);
    struct cursor b = cursor_over(other);
    if (cursor_u32(&a) != INDEX_SIGNATURE || cursor_u32(&b) != INDEX_SIGNATURE) return false;
    const uint32_t version = cursor_u32(&a);
    const uint32_t count = cursor_u32(&a);
    if (cursor_u32(&b) != version || cursor_u32(&b) != count) return false;
    for (uint32_t i = 0; i < count && !a.bad; i++) {
        const struct index_entry x = take_entry(&a, version, hash_bytes);
        const struct index_entry y = take_entry(&b, version, hash_bytes);
        if (x.mode != y.mode || !slice_equal(x.staged, y.staged)) return false;
    }
    const vv_slice needed = take_extensions(&a, hash_bytes);
    return slice_equal(needed, take_extensions(&b, hash_bytes)) && cursor_done(&a) &&
           cursor_done(&b);
}

static int read_index(const struct rows *rows, const struct inode_version *file, struct buf *out,
                      vv_error *err) {
    if (!S_ISREG(file->attr.mode) || file->attr.size == 0 || file->attr.size > MAX_INDEX_BYTES)
        return 0;
    if (!buf_extend(out, (size_t)file->attr.size)) return vv_fail_memory(err);
    return read_head(rows, file, out->ptr, out->len, err) < 0 ? vv_error_code(err) : 1;
}

/* The index does not say how long its hashes are, but it parses to its end only with the right
 * length. */
int units_same_git_index(const struct rows *a_rows, const struct inode_version *a,
                         const struct rows *b_rows, const struct inode_version *b, vv_error *err) {
    struct buf one = {0};
    struct buf other = {0};
    int rc = read_index(a_rows, a, &one, err);
    if (rc > 0) rc = read_index(b_rows, b, &other, err);
    if (rc > 0)
        rc = stage_alike(buf_slice(&one), buf_slice(&other), SHA1_BYTES) ||
             stage_alike(buf_slice(&one), buf_slice(&other), SHA256_BYTES);
    buf_free(&one);
    buf_free(&other);
    return rc;
}
