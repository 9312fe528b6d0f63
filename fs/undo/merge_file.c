#include "fs/undo/merge_file.h"

#include "fs/core/xattr_list.h"
#include "fs/history/history.h"
#include "fs/history/text_diff.h"
#include "fs/undo/units.h"

enum side {
    BASE,
    OURS,
    THEIRS,
    SIDES,
};

void merged_file_free(struct merged_file *file) {
    buf_free(&file->text);
    buf_free(&file->xattrs);
}

static bool exists(const struct merged_file *file) {
    return file->version.attr.id != 0;
}

static void become(struct merged_file *file, const struct inode_version *version,
                   const struct rows *our_rows) {
    file->version = *version;
    file->our_rows = our_rows;
    file->has_text = file->has_xattrs = false;
}

/* These two return as text_read and xattr_list_read do, whichever way the file holds the bytes. */

static int read_text(const struct rows *rows, const struct merged_file *file, struct buf *out,
                     vv_error *err) {
    if (!file->has_text) return text_read(merged_file_rows(rows, file), &file->version, out, err);
    buf_set(out, buf_slice(&file->text));
    return buf_check(out, err) < 0 ? vv_error_code(err) : (int)text_kind_of(buf_slice(out));
}

static int read_xattrs(const struct rows *rows, const struct merged_file *file, struct buf *out,
                       vv_error *err) {
    if (!file->has_xattrs)
        return xattr_list_read(merged_file_rows(rows, file), &file->version.attr,
                               file->version.as_of, out, err);
    buf_set(out, buf_slice(&file->xattrs));
    return buf_check(out, err);
}

/* ---- Comparing ---- */

typedef int reader(const struct rows *rows, const struct merged_file *file, struct buf *out,
                   vv_error *err);

static int read_alike(const struct rows *rows, reader *read, const struct merged_file *a,
                      const struct merged_file *b, vv_error *err) {
    struct buf bytes[2] = {{0}};
    int rc = read(rows, a, &bytes[0], err);
    if (rc == 0) rc = read(rows, b, &bytes[1], err);
    const bool is_alike = rc == 0 && slice_equal(buf_slice(&bytes[0]), buf_slice(&bytes[1]));
    buf_free(&bytes[0]);
    buf_free(&bytes[1]);
    return rc < 0 ? rc : is_alike;
}

static int same_content(const struct rows *rows, const struct merged_file *a,
                        const struct merged_file *b, bool is_git_index, vv_error *err) {
    const struct inode_version *const one = &a->version;
    const struct inode_version *const other = &b->version;
    if ((one->attr.mode ^ other->attr.mode) & S_IFMT) return 0;
    if (a->has_text || b->has_text) return read_alike(rows, read_text, a, b, err);
    const struct rows *const a_rows = merged_file_rows(rows, a);
    const struct rows *const b_rows = merged_file_rows(rows, b);
    if (a_rows == b_rows && one->attr.id == other->attr.id && one->as_of == other->as_of) return 1;
    const int same = history_same_content_in(a_rows, one, b_rows, other, err);
    return same == 0 && is_git_index ? units_same_git_index(a_rows, one, b_rows, other, err) : same;
}

int merged_file_compare(const struct rows *rows, const struct merged_file *a,
                        const struct merged_file *b, bool is_git_index, vv_error *err) {
    if (!exists(a) || !exists(b)) return exists(a) == exists(b) ? 0 : DIFFERS_IN_CONTENT;
    const int content = same_content(rows, a, b, is_git_index, err);
    if (content < 0) return content;
    const int attributes = same_mode_and_owner(&a->version.attr, &b->version.attr)
                               ? read_alike(rows, read_xattrs, a, b, err)
                               : 0;
    if (attributes < 0) return attributes;
    return (content ? 0 : DIFFERS_IN_CONTENT) | (attributes ? 0 : DIFFERS_IN_ATTRIBUTES);
}

/* ---- Merging one change ---- */

struct merging {
    const struct rows *rows;
    bool is_git_index;
    struct merged_file files[SIDES];
    struct merged_file result; /* Takes the place of ours once nothing can conflict any more. */
    struct buf bytes[SIDES];
};

/* Returns whether there is no conflict. */
static bool merge_number(uint32_t base, uint32_t ours, uint32_t theirs, uint32_t *out) {
    *out = ours == base ? theirs : ours;
    return ours == base || theirs == base || ours == theirs;
}

static bool merge_mode_and_owner(const struct merging *m, struct fs_attr *out) {
    const struct fs_attr *const base = &m->files[BASE].version.attr;
    const struct fs_attr *const ours = &m->files[OURS].version.attr;
    const struct fs_attr *const theirs = &m->files[THEIRS].version.attr;
    return merge_number(base->mode, ours->mode, theirs->mode, &out->mode) &&
           merge_number(base->uid, ours->uid, theirs->uid, &out->uid) &&
           merge_number(base->gid, ours->gid, theirs->gid, &out->gid);
}

static bool same_xattr(struct xattr a, struct xattr b) {
    return !a.name == !b.name && slice_equal(a.value, b.value);
}

/* Takes from the three lists the first name that any of them has. Returns whether there was one. */
static bool take_first_name(struct cursor lists[SIDES], struct xattr out[SIDES]) {
    const char *first = NULL;
    struct cursor after[SIDES];
    for (int side = 0; side < SIDES; side++) {
        after[side] = lists[side];
        out[side] = xattr_list_next(&after[side]);
        if (out[side].name && (!first || strcmp(out[side].name, first) < 0)) first = out[side].name;
    }
    for (int side = 0; first && side < SIDES; side++) {
        if (out[side].name && strcmp(out[side].name, first) == 0)
            lists[side] = after[side];
        else
            out[side] = (struct xattr){0};
    }
    return first != NULL;
}

static int merge_xattrs(struct merging *m, vv_error *err) {
    struct cursor lists[SIDES];
    for (int side = 0; side < SIDES; side++) {
        if (read_xattrs(m->rows, &m->files[side], &m->bytes[side], err) < 0)
            return vv_error_code(err);
        lists[side] = cursor_over(buf_slice(&m->bytes[side]));
    }
    buf_clear(&m->result.xattrs);
    m->result.has_xattrs = true;
    for (struct xattr x[SIDES]; take_first_name(lists, x);) {
        const struct xattr merged = same_xattr(x[OURS], x[BASE]) ? x[THEIRS] : x[OURS];
        if (!same_xattr(x[THEIRS], x[BASE]) && !same_xattr(x[THEIRS], merged))
            return CONFLICT_ATTRIBUTE;
        if (merged.name) xattr_list_add(&m->result.xattrs, merged);
    }
    return buf_check(&m->result.xattrs, err);
}

static int merge_lines(struct merging *m, vv_error *err) {
    for (int side = 0; side < SIDES; side++) {
        if (!S_ISREG(m->files[side].version.attr.mode)) return CONFLICT_CONTENT;
        const int kind = read_text(m->rows, &m->files[side], &m->bytes[side], err);
        if (kind != TEXT_PLAIN) return kind < 0 ? kind : CONFLICT_CONTENT;
    }
    const int is_clean = text_merge(buf_slice(&m->bytes[BASE]), buf_slice(&m->bytes[OURS]),
                                    buf_slice(&m->bytes[THEIRS]), &m->result.text, err);
    m->result.has_text = true;
    if (is_clean < 0) return is_clean;
    return is_clean ? CONFLICT_NONE : CONFLICT_LINES;
}

static bool has_capability(vv_slice xattrs) {
    struct cursor list = cursor_over(xattrs);
    for (struct xattr x = xattr_list_next(&list); x.name; x = xattr_list_next(&list))
        if (strcmp(x.name, FS_CAPABILITY_NAME) == 0) return true;
    return false;
}

/* Whether the result would give privileges back to a program that they have rewritten or given to
 * another owner. The kernel would have taken those away. It needs the lists of merge_xattrs. */
static bool revives_privileges(const struct merging *m, bool is_rewritten) {
    const struct fs_attr *const base = &m->files[BASE].version.attr;
    const struct fs_attr *const theirs = &m->files[THEIRS].version.attr;
    const uint32_t mode = m->result.version.attr.mode;
    if (!S_ISREG(mode) || (!is_rewritten && theirs->uid == base->uid && theirs->gid == base->gid))
        return false;
    return mode & ~theirs->mode & (mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID) ||
           (has_capability(buf_slice(&m->result.xattrs)) &&
            !has_capability(buf_slice(&m->bytes[THEIRS])));
}

/* `differs` says how each side differs from the one that it is not: ours from theirs at BASE. */
static int merge_parts(struct merging *m, const int differs[SIDES], vv_error *err) {
    const bool takes_theirs = !(differs[OURS] & differs[BASE] & DIFFERS_IN_CONTENT);
    const struct merged_file *const source = &m->files[takes_theirs ? THEIRS : OURS];
    become(&m->result, &source->version, source->our_rows);
    int rc = CONFLICT_NONE;
    if (!takes_theirs && differs[THEIRS] & DIFFERS_IN_CONTENT) {
        rc = merge_lines(m, err);
    } else if (source->has_text) {
        rc = VV_MIN(read_text(m->rows, source, &m->result.text, err), 0);
        m->result.has_text = true;
    }
    if (rc == CONFLICT_NONE && !merge_mode_and_owner(m, &m->result.version.attr))
        rc = CONFLICT_ATTRIBUTE;
    if (rc == CONFLICT_NONE) rc = merge_xattrs(m, err);
    if (rc != CONFLICT_NONE) return rc;
    if (revives_privileges(m, differs[THEIRS] & DIFFERS_IN_CONTENT)) return CONFLICT_ATTRIBUTE;

    const struct merged_file spare = m->files[OURS];
    m->files[OURS] = m->result;
    m->files[OURS].last_agreed = spare.last_agreed;
    m->result = spare;
    return CONFLICT_NONE;
}

static int compare_sides(const struct merging *m, enum side a, enum side b, vv_error *err) {
    return merged_file_compare(m->rows, &m->files[a], &m->files[b], m->is_git_index, err);
}

static int take_theirs(struct merging *m) {
    become(&m->files[OURS], &m->files[THEIRS].version, NULL);
    m->files[OURS].last_agreed = m->files[THEIRS].version.as_of;
    return CONFLICT_NONE;
}

/* After a conflict, ours is as it was. */
static int merge_change(struct merging *m, vv_error *err) {
    int differs[SIDES];
    differs[OURS] = compare_sides(m, OURS, BASE, err);
    if (differs[OURS] <= 0) return differs[OURS] < 0 ? differs[OURS] : take_theirs(m);
    differs[THEIRS] = compare_sides(m, THEIRS, BASE, err);
    if (differs[THEIRS] <= 0) return differs[THEIRS];
    differs[BASE] = compare_sides(m, OURS, THEIRS, err);
    if (differs[BASE] <= 0) return differs[BASE] < 0 ? differs[BASE] : take_theirs(m);

    if (!exists(&m->files[THEIRS]))
        return differs[OURS] & DIFFERS_IN_CONTENT ? CONFLICT_DELETED : take_theirs(m);
    if (!exists(&m->files[BASE])) {
        if (differs[BASE] & DIFFERS_IN_CONTENT) return CONFLICT_NAME_TAKEN;
        /* In an undo their attributes are the later ones. Between two trees neither side's are. */
        return m->files[BASE].our_rows ? CONFLICT_ATTRIBUTE : take_theirs(m);
    }
    if (!exists(&m->files[OURS]))
        return S_ISDIR(m->files[THEIRS].version.attr.mode) ? take_theirs(m) : CONFLICT_CHANGED;
    return merge_parts(m, differs, err);
}

static int load_side(struct merging *m, enum side side, const struct rows *our_rows,
                     struct fs_ref file, vv_error *err) {
    struct merged_file *const out = &m->files[side];
    become(out, &(struct inode_version){.as_of = file.as_of}, our_rows);
    return file.id && history_get_attr(merged_file_rows(m->rows, out), file, &out->version.attr,
                                       err) < 0
               ? vv_error_code(err)
               : 0;
}

int merge_file(const struct rows *rows, const struct file_merge *merge, struct merged_file *out,
               vv_error *err) {
    become(out, &merge->ours, merge->our_rows);
    out->last_agreed = merge->ours.as_of;
    if (merge->change_count == 0) return CONFLICT_NONE;

    struct merging m = {.rows = rows, .is_git_index = merge->is_git_index, .files[OURS] = *out};
    int rc = CONFLICT_NONE;
    for (size_t i = 0; rc == CONFLICT_NONE && i < merge->change_count; i++) {
        rc = load_side(&m, BASE, merge->our_rows, merge->changes[i].base, err);
        if (rc == 0) rc = load_side(&m, THEIRS, NULL, merge->changes[i].theirs, err);
        if (rc == 0) rc = merge_change(&m, err);
    }
    *out = m.files[OURS];
    merged_file_free(&m.result);
    for (int side = 0; side < SIDES; side++) buf_free(&m.bytes[side]);
    return rc;
}

int merged_file_keep_history_mark(const struct rows *rows, struct merged_file *file,
                                  const struct fs_attr *present, vv_error *err) {
    if (!S_ISDIR(present->mode) ||
        (!file->has_xattrs && fs_holds_history(&file->version.attr) == fs_holds_history(present)))
        return 0;
    struct buf old = {0};
    const int rc = read_xattrs(rows, file, &old, err);
    const struct xattr mark = {FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF)};
    bool is_due = !fs_holds_history(present);
    buf_clear(&file->xattrs);
    file->has_xattrs = true;
    for (struct cursor list = cursor_over(buf_slice(&old)); rc == 0;) {
        const struct xattr x = xattr_list_next(&list);
        const int order = x.name ? strcmp(x.name, mark.name) : 1;
        if (is_due && order >= 0) xattr_list_add(&file->xattrs, mark);
        is_due &= order < 0;
        if (!x.name) break;
        if (order != 0) xattr_list_add(&file->xattrs, x);
    }
    buf_free(&old);
    return rc < 0 ? rc : buf_check(&file->xattrs, err);
}
