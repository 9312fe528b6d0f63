#include "fs/fsck/inode_counts.h"

#include <inttypes.h>

#include "base/bisect.h"
#include "fs/core/chunks.h"
#include "fs/core/xattrs.h"
#include "region/cell/discards.h"

enum {
    MAX_SAMPLES = 1 << 16,
    OWN_LINKS = 2, /* Of a directory: its name, and ".". */
};

/* One version of the attributes, or a stretch without any. */
struct sample {
    int64_t from;
    bool has_attr;
    bool has_bytes_past_end;
    uint64_t size;
    uint64_t stated[COUNTS];
    uint64_t steps[COUNTS]; /* How what was counted differs from the sample before, modulo 2^64. */
};

struct base {
    struct period period;
    page_set pages;
};

uint32_t inode_summary_type(const struct inode_summary *f) {
    if (f->has_attr) return f->attr.mode & S_IFMT;
    if (f->id == FS_ROOT_ID || f->counts[COUNT_ENTRIES]) return S_IFDIR;
    if (f->oldest_data) return S_IFREG;
    return f->counts[COUNT_TARGET_BYTES] ? S_IFLNK : 0;
}

void inode_counts_begin(struct inode_counts *t, uint64_t id, struct period window) {
    t->summary = (struct inode_summary){.id = id};
    t->window = window;
    t->samples.len = t->bases.len = 0;
    t->is_sealed = false;
}

void inode_counts_free(struct inode_counts *t) {
    VEC_FREE(&t->samples);
    VEC_FREE(&t->bases);
}

/* ---- Attributes ---- */

static struct sample sample_of(const struct fs_attr *attr, int64_t from) {
    struct sample s = {.from = from, .has_attr = true, .size = attr->size};
    s.stated[COUNT_NAMES] = attr->nlink;
    s.stated[COUNT_PAGES] = attr->pages;
    s.stated[COUNT_XATTR_BYTES] = attr->xattr_list_bytes;
    if (S_ISLNK(attr->mode)) s.stated[COUNT_TARGET_BYTES] = attr->size;
    if (S_ISDIR(attr->mode)) {
        s.stated[COUNT_NAMES] = attr->nlink > 0 && attr->id != FS_ROOT_ID;
        s.stated[COUNT_ENTRIES] = attr->size;
        s.stated[COUNT_SUBDIRECTORIES] = attr->nlink ? attr->nlink - OWN_LINKS : 0;
    }
    return s;
}

static int64_t covered_from(const struct inode_counts *t) {
    return t->samples.len ? t->samples.at[t->samples.len - 1].from : t->window.until;
}

static bool cover_back_to(struct inode_counts *t, int64_t from) {
    return covered_from(t) <= from || VEC_PUSH(&t->samples, (struct sample){.from = from});
}

static bool is_type(uint32_t mode) {
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISCHR(mode) || S_ISBLK(mode) ||
           S_ISFIFO(mode) || S_ISSOCK(mode);
}

static int add_attr(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    if (!is_type(attr.mode) || (attr.id == FS_ROOT_ID && !S_ISDIR(attr.mode)))
        return vv_fail(err, -EBADMSG, "attributes of an impossible type");
    if (!t->summary.has_attr) {
        t->summary.has_attr = true;
        t->summary.attr = attr;
        t->summary.attr_committed = cell->committed;
    }
    if (!cover_back_to(t, period.until) || !VEC_PUSH(&t->samples, sample_of(&attr, period.from)))
        return vv_fail_memory(err);
    if (t->samples.len >= MAX_SAMPLES) t->window.from = period.from;
    return 0;
}

static int seal(struct inode_counts *t, vv_error *err) {
    if (!t->is_sealed && !cover_back_to(t, t->window.from)) return vv_fail_memory(err);
    t->is_sealed = true;
    return 0;
}

/* ---- Counting ---- */

/* The first sample that starts before a time. */
static size_t sample_before(const struct inode_counts *t, int64_t time) {
    size_t i;
    BISECT(i, t->samples.len, t->samples.at[i].from >= time);
    return i;
}

struct sample_range {
    size_t first;
    size_t end;
};

static int64_t end_of_sample(const struct inode_counts *t, size_t i) {
    return i > 0 ? t->samples.at[i - 1].from : t->window.until;
}

/* The versions whose last instant lies in the period, and the stretches without one that it
 * touches. */
static struct sample_range samples_in(const struct inode_counts *t, struct period period) {
    struct sample_range r = {sample_before(t, period.until),
                             VV_MIN(sample_before(t, period.from + 1) + 1, t->samples.len)};
    if (r.first < r.end && t->samples.at[r.first].has_attr &&
        end_of_sample(t, r.first) > period.until)
        r.first++;
    return r;
}

static void count(struct inode_counts *t, enum count what, uint64_t amount, struct period period) {
    const struct sample_range r = samples_in(t, period);
    if (r.first >= r.end) return;
    t->samples.at[r.first].steps[what] += amount;
    if (r.end < t->samples.len) t->samples.at[r.end].steps[what] -= amount;
}

static bool may_be(const struct inode_counts *t, uint32_t type) {
    return !t->summary.has_attr || (t->summary.attr.mode & S_IFMT) == type;
}

/* A page cell adds a page, but not while the base cell has that page too. */
static void count_overlay(struct inode_counts *t, page_set page, struct period period) {
    count(t, COUNT_PAGES, 1, period);
    size_t i;
    BISECT(i, t->bases.len, t->bases.at[i].period.from >= period.until);
    for (; i < t->bases.len && t->bases.at[i].period.until > period.from; i++) {
        const struct base *const base = &t->bases.at[i];
        const struct period both = {VV_MAX(base->period.from, period.from),
                                    VV_MIN(base->period.until, period.until)};
        if (base->pages & page) count(t, COUNT_PAGES, (uint64_t)-1, both);
    }
}

/* Looks for data beyond the file's size, but only at the two ends of the cell's life. Otherwise a
 * growing file would take quadratic time. */
static void compare_end(struct inode_counts *t, uint64_t end, struct period period) {
    const struct sample_range r = samples_in(t, period);
    if (r.first >= r.end) return;
    struct sample *const ends[] = {&t->samples.at[r.first], &t->samples.at[r.end - 1]};
    for (size_t i = 0; i < VV_COUNT(ends); i++) ends[i]->has_bytes_past_end |= end > ends[i]->size;
}

static int add_data(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    if (is_discarded(cell) && period.until != VARVE_FOREVER) {
        count(t, COUNT_MARKERS, 1, period);
        return 0;
    }
    struct chunk_cell part;
    if (chunks_decode(cell, &part, err) < 0) return vv_error_code(err);
    if (!may_be(t, S_IFREG)) return vv_fail(err, -EBADMSG, "data in what is not a regular file");
    if (part.index >= chunks_for(FS_MAX_SIZE) || part.end > FS_MAX_SIZE)
        return vv_fail(err, -EBADMSG, "data beyond the largest size");
    if (part.index != t->chunk) t->bases.len = 0;
    t->chunk = part.index;
    if (part.is_base) {
        if (!VEC_PUSH(&t->bases, ((struct base){period, part.pages}))) return vv_fail_memory(err);
        count(t, COUNT_PAGES, pages_count(part.pages), period);
    } else {
        count_overlay(t, part.pages, period);
    }
    compare_end(t, part.end, period);
    struct inode_summary *const f = &t->summary;
    f->data_end = VV_MAX(f->data_end, part.end);
    f->oldest_data = f->oldest_data ? VV_MIN(f->oldest_data, cell->committed) : cell->committed;
    f->newest_data = VV_MAX(f->newest_data, cell->committed);
    return 0;
}

static int add_xattr(struct inode_counts *t, vv_slice name, struct period period, vv_error *err) {
    char text[FS_MAX_NAME + 1] = "";
    if (name.len > 0 && name.len < sizeof text) memcpy(text, name.ptr, name.len);
    if (name.len == 0 || strlen(text) != name.len)
        return vv_fail(err, -EBADMSG, "malformed extended attribute");
    struct fs_attr counted = {0};
    xattrs_count_in(&counted, text);
    count(t, COUNT_XATTR_BYTES, counted.xattr_list_bytes, period);
    t->summary.known_xattrs |= counted.known_xattrs;
    return 0;
}

static int add_entry(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry;
    if (rows_decode_entry(cell, name, &entry, err) < 0) return vv_error_code(err);
    if (!may_be(t, S_IFDIR)) return vv_fail(err, -EBADMSG, "an entry in what is not a directory");
    if (!is_type(entry.type)) return vv_fail(err, -EBADMSG, "an entry of an impossible type");
    count(t, COUNT_ENTRIES, 1, period);
    count(t, COUNT_SUBDIRECTORIES, S_ISDIR(entry.type), period);
    return 0;
}

static int add_link(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    char name[FS_MAX_NAME + 1];
    if (rows_decode_link(cell, &t->summary.named_in, name, err) < 0) return vv_error_code(err);
    count(t, COUNT_NAMES, 1, period);
    return 0;
}

static bool is_meta(const struct varve_cell *cell, const char *qualifier) {
    return cell->column.family == FAMILY_META &&
           slice_equal(cell->column.qualifier, slice_of_string(qualifier));
}

int inode_counts_add(struct inode_counts *t, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    period.from = VV_MAX(period.from, t->window.from);
    if (period.from >= period.until) return 0;
    if (!t->is_sealed && is_meta(cell, ROWS_ATTR)) return add_attr(t, cell, period, err);
    if (cell->column.family == FAMILY_META && !is_meta(cell, ROWS_TARGET)) return 0;
    if (seal(t, err) < 0) return vv_error_code(err);
    switch (cell->column.family) {
    case FAMILY_ENTRY:
        return add_entry(t, cell, period, err);
    case FAMILY_XATTR:
        return add_xattr(t, cell->column.qualifier, period, err);
    case FAMILY_LINK:
        return add_link(t, cell, period, err);
    case FAMILY_DATA:
        return add_data(t, cell, period, err);
    default:
        if (may_be(t, S_IFLNK)) count(t, COUNT_TARGET_BYTES, cell->value.len, period);
        return 0;
    }
}

/* ---- Verifying ---- */

static const struct {
    const char *what;
    enum fsck_kind kind;
    bool purge_lowers; /* It erases names from the past, and leaves the attributes as they were. */
} rules[COUNTS] = {
    [COUNT_NAMES] = {"names", FSCK_LINK_COUNT, true},
    [COUNT_ENTRIES] = {"entries", FSCK_DIRECTORY, true},
    [COUNT_SUBDIRECTORIES] = {"subdirectories", FSCK_LINK_COUNT, true},
    [COUNT_PAGES] = {"pages of data", FSCK_CONTENT, false},
    [COUNT_XATTR_BYTES] = {"bytes of names of extended attributes", FSCK_XATTRS, false},
    [COUNT_TARGET_BYTES] = {"bytes of target", FSCK_CONTENT, false},
};

/* From the first to the last sample in which something is wrong, with the last one's numbers. */
struct fault {
    struct period period; /* Ends at 0 if there is none. */
    uint64_t counted;
    uint64_t stated;
};

struct faults {
    struct fault counts[COUNTS];
    struct fault no_attr;
    struct fault past_end;
};

static void widen(struct fault *fault, struct period period, uint64_t counted, uint64_t stated) {
    if (!fault->period.until) *fault = (struct fault){period, counted, stated};
    fault->period.from = period.from;
}

static void verify_sample(const struct pass *p, const struct inode_summary *f,
                          const struct sample *s, struct period period, struct faults *out) {
    const uint64_t *const counted = f->counts;
    /* Of a directory that keeps no history below it, this table has only the entries' part. */
    const bool is_whole = pass_has_inode(p, f->id);
    const bool is_named = counted[COUNT_NAMES] > 0 || f->id == FS_ROOT_ID;
    if (p->is_past && !is_named) return; /* No view can reach it. */
    if (is_whole && !s->has_attr) {
        /* The root's past begins a little after the store's. */
        if (!p->is_past || counted[COUNT_NAMES] || counted[COUNT_ENTRIES])
            widen(&out->no_attr, period, 0, 0);
        return;
    }
    if (s->has_bytes_past_end) widen(&out->past_end, period, 0, s->size);
    for (enum count i = 0; i < COUNTS; i++) {
        /* A marker does not tell how many pages its cell had. */
        if (i == COUNT_MARKERS || (i == COUNT_PAGES && counted[COUNT_MARKERS])) continue;
        if (!is_whole && i != COUNT_ENTRIES && i != COUNT_SUBDIRECTORIES) continue;
        /* An inode with no name at all is an orphan or unreachable, which the caller reports. */
        const bool may_be_lower =
            (p->is_past && rules[i].purge_lowers) || (i == COUNT_NAMES && !is_named);
        if (counted[i] > s->stated[i] || (counted[i] < s->stated[i] && !may_be_lower))
            widen(&out->counts[i], period, counted[i], s->stated[i]);
    }
}

static void find_faults(struct inode_counts *t, const struct pass *p, struct faults *out) {
    int64_t until = t->window.until;
    for (const struct sample *s = t->samples.at; s < t->samples.at + t->samples.len; s++) {
        for (enum count i = 0; i < COUNTS; i++) t->summary.counts[i] += s->steps[i];
        verify_sample(p, &t->summary, s, (struct period){s->from, until}, out);
        until = s->from;
    }
}

int inode_counts_verify(struct inode_counts *t, const struct pass *p, vv_error *err) {
    const uint64_t id = t->summary.id;
    struct faults found = {0};
    int rc = seal(t, err);
    if (rc == 0) find_faults(t, p, &found);
    if (rc == 0 && found.no_attr.period.until)
        rc = pass_note(p, (struct problem){FSCK_ATTRIBUTES, id, found.no_attr.period, NULL, NULL},
                       err, "its attributes are missing");
    if (rc == 0 && found.past_end.period.until)
        rc = pass_note(p, (struct problem){FSCK_CONTENT, id, found.past_end.period, NULL, NULL},
                       err, "it has data beyond its size of %" PRIu64, found.past_end.stated);
    for (enum count i = 0; rc == 0 && i < COUNTS; i++) {
        const struct fault *const fault = &found.counts[i];
        if (!fault->period.until) continue;
        rc = pass_note(p, (struct problem){rules[i].kind, id, fault->period, NULL, NULL}, err,
                       "its attributes count %" PRIu64 " %s, but it has %" PRIu64, fault->stated,
                       rules[i].what, fault->counted);
    }
    return rc;
}
