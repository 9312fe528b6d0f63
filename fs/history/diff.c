/* A diff compares pairs: what one name leads to in a directory of the old tree, and in that
 * directory's counterpart in the new tree.
 *
 * A directory that is in both trees is its own counterpart, and only its changed rows are looked
 * at. One that is in a single tree is walked in full. Its counterpart is the directory that has
 * taken its name, if that too is in a single tree. */
#include "fs/history/diff.h"

#include "base/cursor.h"
#include "fs/history/compare.h"
#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/sorter.h"

enum side {
    OLD,
    NEW,
    SIDES,
};

static enum side other(enum side side) {
    return side == OLD ? NEW : OLD;
}

struct pair {
    uint64_t dirs[SIDES]; /* 0 where there is no counterpart, and for the diff's own path. */
    const char *name;
    struct inode_version inodes[SIDES]; /* Of id 0 where the name leads nowhere. */
};

struct diff {
    const struct rows *rows;
    struct subtree trees[SIDES]; /* A top of 0 where the path was no directory. */
    struct pair top;
    struct sorter *sorter;
    struct buf path;
    unsigned depth;
    uint64_t last_inode; /* Of the changed rows. */
    diff_visitor *visit;
    void *context;
};

static struct fs_ref ref_on(const struct diff *d, enum side side, uint64_t id) {
    return (struct fs_ref){id, d->trees[side].top.as_of};
}

static struct fs_name name_on(const struct pair *p, enum side side) {
    return (struct fs_name){p->dirs[side], p->name};
}

static bool is_directory(const struct inode_version *inode) {
    return S_ISDIR(inode->attr.mode);
}

static bool is_file(const struct inode_version *inode) {
    return inode->attr.id != 0 && !is_directory(inode);
}

static int look_up(const struct diff *d, enum side side, struct fs_name name,
                   struct inode_version *out, vv_error *err) {
    *out = (struct inode_version){.as_of = d->trees[side].top.as_of};
    return history_look_up(d->rows, name, out->as_of, &out->attr, err);
}

/* ---- Counterparts ---- */

/* Whether a directory that is below the top on one side is so on the other too. */
static int survives(const struct diff *d, enum side side, uint64_t dir, vv_error *err) {
    const struct fs_ref top = d->trees[other(side)].top;
    return dir == top.id ? 0 : links_lead_to(d->rows, top, dir, err);
}

/* Of a directory in that side's tree; 0 if it has none. */
static int find_counterpart(const struct diff *d, enum side side, uint64_t dir, unsigned depth,
                            uint64_t *out, vv_error *err) {
    *out = d->trees[other(side)].top.id;
    if (dir == d->trees[side].top.id) return 0;
    int rc = survives(d, side, dir, err);
    *out = rc > 0 ? dir : 0;
    if (rc != 0) return VV_MIN(rc, 0);

    struct link_name link = {0};
    struct inode_version there;
    if (fs_path_check_depth(depth, err) < 0 ||
        rows_get_link(d->rows, ref_on(d, side, dir), &link.dir, link.name, err) < 0 ||
        find_counterpart(d, side, link.dir, depth + 1, &link.dir, err) < 0 ||
        look_up(d, other(side), link_name_of(&link), &there, err) < 0)
        return vv_error_code(err);
    if (!is_directory(&there)) return 0;
    rc = survives(d, other(side), there.attr.id, err);
    if (rc == 0) *out = there.attr.id;
    return VV_MIN(rc, 0);
}

/* Returns 1 and the pair of a name, filled in for the other side only; or 0 if the name is not in
 * its side's tree. */
static int locate(const struct diff *d, enum side side, struct fs_name name, struct pair *out,
                  vv_error *err) {
    const int is_inside = links_lead_to(d->rows, d->trees[side].top, name.dir, err);
    if (is_inside <= 0) return is_inside;
    *out = (struct pair){.name = name.name};
    out->dirs[side] = name.dir;
    const enum side far = other(side);
    if (find_counterpart(d, side, name.dir, 0, &out->dirs[far], err) < 0 ||
        look_up(d, far, name_on(out, far), &out->inodes[far], err) < 0)
        return vv_error_code(err);
    return 1;
}

/* ---- Renames ---- */

struct on_side {
    const struct diff *diff;
    enum side side;
};

static int is_unmatched(void *context, struct fs_name name, vv_error *err) {
    const struct on_side *on = context;
    struct pair pair;
    const int found = locate(on->diff, on->side, name, &pair, err);
    return found > 0 ? !is_file(&pair.inodes[other(on->side)]) : found;
}

/* Returns 1 and its name on the other side, if this side's inode of the pair was renamed. A file
 * counts as renamed if its old name now has no file, and its new name had none. */
static int find_rename(const struct diff *d, const struct pair *p, enum side side,
                       struct link_name *out, vv_error *err) {
    if (p == &d->top) return 0;
    const uint64_t id = p->inodes[side].attr.id;
    const struct fs_ref far = ref_on(d, other(side), id);
    if (is_directory(&p->inodes[side])) {
        const int rc = survives(d, side, id, err);
        return rc > 0 ? rows_get_link(d->rows, far, &out->dir, out->name, err) : rc;
    }
    int found = links_find(d->rows, far, is_unmatched, &(struct on_side){d, other(side)}, out, err);
    struct link_name near;
    if (found > 0)
        found = links_find(d->rows, ref_on(d, side, id), is_unmatched, &(struct on_side){d, side},
                           &near, err);
    return found > 0 ? same_name(link_name_of(&near), name_on(p, side)) : found;
}

/* ---- Lines ---- */

static int put_path(struct diff *d, struct buf *record, enum side side, struct fs_name name,
                    vv_error *err) {
    const int found = links_get_path(d->rows, &d->trees[side], name, &d->path, err);
    if (found == 0) return vv_fail(err, -EBADMSG, "a directory's links and entries disagree");
    buf_put(record, buf_slice(&d->path));
    return VV_MIN(found, 0);
}

/* `old_name` is for a rename. */
static int add_line(struct diff *d, enum diff_kind kind, const struct pair *p,
                    const struct link_name *old_name, vv_error *err) {
    const enum side side = kind == DIFF_DELETED ? OLD : NEW;
    struct buf *const record = sorter_new_record(d->sorter);
    if (put_path(d, record, side, name_on(p, side), err) < 0) return vv_error_code(err);
    buf_put_u8(record, (uint8_t)kind);
    buf_put_u32(record, p->inodes[side].attr.mode & S_IFMT);
    if (old_name && put_path(d, record, OLD, link_name_of(old_name), err) < 0)
        return vv_error_code(err);
    return sorter_add(d->sorter, err);
}

static int visit_line(void *context, vv_slice record, vv_error *err) {
    (void)err;
    const struct diff *d = context;
    struct cursor c = cursor_over(record);
    struct diff_entry line = {.path = sorter_take_string(&c)};
    line.kind = (enum diff_kind)cursor_u8(&c);
    line.type = cursor_u32(&c);
    if (cursor_more(&c)) line.old_path = sorter_take_string(&c);
    return d->visit(d->context, &line);
}

/* ---- Comparing pairs ---- */

static int compare_inodes(struct diff *d, const struct inode_version *old, const struct pair *p,
                          vv_error *err) {
    const struct inode_version *new = &p->inodes[NEW];
    const int same_content = history_same_content(d->rows, old, new, err);
    if (same_content < 0) return same_content;
    if (!same_content && add_line(d, DIFF_CONTENT, p, NULL, err) < 0) return vv_error_code(err);
    const int same_attributes = history_same_attributes(d->rows, old, new, err);
    if (same_attributes < 0) return same_attributes;
    const bool is_touched = same_content && is_file(new) && !same_mtime(&old->attr, &new->attr);
    return is_touched || !same_attributes ? add_line(d, DIFF_ATTRIBUTES, p, NULL, err) : 0;
}

static int walk(struct diff *d, uint64_t old_dir, uint64_t new_dir, vv_error *err);

/* Adds the lines for one side's inode of a pair, when the other side has no match for it. */
static int add_unmatched(struct diff *d, const struct pair *p, enum side side, vv_error *err) {
    const struct inode_version *inode = &p->inodes[side];
    const uint64_t id = inode->attr.id;
    if (id == 0) return 0;
    struct link_name far;
    const int is_renamed = find_rename(d, p, side, &far, err);
    if (is_renamed < 0) return is_renamed;
    if (!is_renamed) {
        const int rc = add_line(d, side == OLD ? DIFF_DELETED : DIFF_ADDED, p, NULL, err);
        if (rc < 0 || !is_directory(inode)) return rc;
        return side == OLD ? walk(d, id, 0, err) : walk(d, 0, id, err);
    }
    if (side == OLD) return 0; /* The pair of its new name adds the line. */
    struct inode_version old;
    if (add_line(d, DIFF_RENAMED, p, &far, err) < 0 ||
        look_up(d, OLD, link_name_of(&far), &old, err) < 0)
        return vv_error_code(err);
    return compare_inodes(d, &old, p, err);
}

/* Whether the two inodes of a pair are compared with each other, or are a deletion and an
 * addition. */
static int are_matched(const struct diff *d, const struct pair *p, vv_error *err) {
    const struct inode_version *const inodes = p->inodes;
    if (!is_directory(&inodes[OLD]) || !is_directory(&inodes[NEW]))
        return is_file(&inodes[OLD]) && is_file(&inodes[NEW]);
    if (p == &d->top || inodes[OLD].attr.id == inodes[NEW].attr.id) return 1;
    int moved = survives(d, OLD, inodes[OLD].attr.id, err);
    if (moved == 0) moved = survives(d, NEW, inodes[NEW].attr.id, err);
    return moved < 0 ? moved : !moved;
}

static int compare_pair(struct diff *d, const struct pair *p, vv_error *err) {
    int rc = are_matched(d, p, err);
    if (rc < 0) return rc;
    if (rc == 0) {
        rc = add_unmatched(d, p, OLD, err);
        return rc < 0 ? rc : add_unmatched(d, p, NEW, err);
    }
    const uint64_t old = p->inodes[OLD].attr.id;
    const uint64_t new = p->inodes[NEW].attr.id;
    rc = compare_inodes(d, &p->inodes[OLD], p, err);
    return rc == 0 && is_directory(&p->inodes[OLD]) && old != new ? walk(d, old, new, err) : rc;
}

static int fill_pair(const struct diff *d, struct pair *p, vv_error *err) {
    for (enum side side = OLD; side < SIDES; side++)
        if (look_up(d, side, name_on(p, side), &p->inodes[side], err) < 0)
            return vv_error_code(err);
    return 0;
}

struct walking {
    struct diff *diff;
    struct pair pair;
    enum side side;
    int status;
    vv_error *err;
};

static bool walk_entry(void *context, const struct fs_entry *entry) {
    struct walking *w = context;
    w->pair.name = entry->name;
    w->status = fill_pair(w->diff, &w->pair, w->err);
    const bool is_done = w->side == NEW && w->pair.inodes[OLD].attr.id != 0;
    if (w->status == 0 && !is_done) w->status = compare_pair(w->diff, &w->pair, w->err);
    return w->status == 0;
}

/* Compares every name in two counterparts, of which one may be 0. */
static int walk(struct diff *d, uint64_t old_dir, uint64_t new_dir, vv_error *err) {
    struct walking w = {.diff = d, .pair.dirs = {old_dir, new_dir}, .err = err};
    w.status = fs_path_check_depth(++d->depth, err);
    for (w.side = OLD; w.status == 0 && w.side < SIDES; w.side++) {
        const struct fs_ref dir = ref_on(d, w.side, w.pair.dirs[w.side]);
        if (dir.id != 0 && fs_keeps_history(dir.id) &&
            rows_list_entries(d->rows, dir, FS_COOKIE_START, walk_entry, &w, err) < 0)
            w.status = vv_error_code(err);
    }
    d->depth--;
    return w.status;
}

/* ---- Changed rows ---- */

static int visit_changed_entry(struct diff *d, vv_slice row, vv_error *err) {
    const uint64_t dir = rows_id_of(row);
    if ((dir == d->trees[OLD].top.id) != (dir == d->trees[NEW].top.id)) return 0;
    int rc = links_lead_to(d->rows, d->trees[OLD].top, dir, err);
    if (rc > 0) rc = links_lead_to(d->rows, d->trees[NEW].top, dir, err);
    if (rc <= 0) return rc;

    char name[FS_MAX_NAME + 1];
    struct pair pair = {.dirs = {dir, dir}, .name = name};
    if (rows_decode_name(row, name, err) < 0 || fill_pair(d, &pair, err) < 0)
        return vv_error_code(err);
    return pair.inodes[OLD].attr.id == pair.inodes[NEW].attr.id ? 0 : compare_pair(d, &pair, err);
}

/* A name that leads to another inode than before is left to visit_changed_entry. */
static int visit_changed_link(void *context, struct fs_name name, vv_error *err) {
    struct diff *d = context;
    struct pair pair;
    const int found = locate(d, NEW, name, &pair, err);
    if (found <= 0 || pair.inodes[OLD].attr.id != d->last_inode) return VV_MIN(found, 0);
    if (look_up(d, NEW, name, &pair.inodes[NEW], err) < 0) return vv_error_code(err);
    return compare_pair(d, &pair, err);
}

static int visit_changed_row(void *context, const struct varve_column *changed, vv_error *err) {
    struct diff *d = context;
    if (changed->family == FAMILY_ENTRY) return visit_changed_entry(d, changed->row, err);
    const uint64_t id = rows_id_of(changed->row);
    if (id == d->last_inode) return 0;
    d->last_inode = id;
    struct fs_attr attr;
    const int is_old = rows_get_attr(d->rows, ref_on(d, OLD, id), &attr, err);
    if (is_old <= 0) return is_old;
    return links_list(d->rows, ref_on(d, NEW, id), visit_changed_link, d, err);
}

static int add_lines(void *context, struct sorter *sorter, vv_error *err) {
    struct diff *d = context;
    d->sorter = sorter;
    d->last_inode = 0;
    const int rc = compare_pair(d, &d->top, err);
    const struct fs_ref old = d->trees[OLD].top;
    const struct fs_ref new = d->trees[NEW].top;
    if (rc < 0 || old.id == 0 || new.id == 0) return rc;
    /* Every change of content is one of attributes too. */
    const uint64_t families =
        FAMILY_BIT(FAMILY_ENTRY) | FAMILY_BIT(FAMILY_META) | FAMILY_BIT(FAMILY_XATTR);
    return history_list_changes(d->rows, families, old.as_of, new.as_of, visit_changed_row, d, err);
}

static int open_side(struct diff *d, enum side side, const char *path, int64_t time,
                     struct moment *at, vv_error *err) {
    if (moment_pin(d->rows, time, at, err) < 0) return vv_error_code(err);
    struct inode_version *const inode = &d->top.inodes[side];
    const int found = history_path_resolve(d->rows, path, at->time, &inode->attr, err);
    if (found <= 0) inode->attr = (struct fs_attr){0};
    inode->as_of = at->time;
    d->trees[side] = (struct subtree){{is_directory(inode) ? inode->attr.id : 0, at->time}, path};
    return VV_MIN(found, 0);
}

int history_diff(const struct rows *rows, const char *path, int64_t from, int64_t to,
                 diff_visitor *visit, void *context, vv_error *err) {
    struct diff d = {.rows = rows, .top.name = "", .visit = visit, .context = context};
    struct moment at[SIDES] = {{0}};
    int rc = open_side(&d, OLD, path, from, &at[OLD], err);
    if (rc == 0) rc = open_side(&d, NEW, path, to, &at[NEW], err);
    if (rc == 0 && d.top.inodes[OLD].attr.id == 0 && d.top.inodes[NEW].attr.id == 0)
        rc = vv_fail(err, -ENOENT, "there was no '%s' at either time", path);
    if (rc == 0) rc = sorter_run(&(struct sorter_job){add_lines, visit_line, &d, rows}, err);
    buf_free(&d.path);
    moment_unpin(&at[OLD]);
    moment_unpin(&at[NEW]);
    return rc;
}
