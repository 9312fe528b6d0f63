/* A diff compares pairs: what one name leads to in a directory of the old tree, and in that
 * directory's counterpart in the new tree.
 *
 * A directory that is in both trees is its own counterpart, and only its changed rows are looked
 * at. One that is in a single tree is walked in full. Its counterpart is the directory that has
 * taken its name, if that too is in a single tree.
 *
 * For a user who may not see everything, the two trees are those that they could list. */
#include "fs/history/diff.h"

#include "base/cancel.h"
#include "fs/history/diff_lines.h"
#include "fs/history/dir_links.h"
#include "fs/history/history.h"
#include "fs/history/id_set.h"
#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"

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

/* Two counterparts whose every name is compared. One may be 0. */
struct walk {
    uint64_t dirs[SIDES];
};

struct diff {
    const struct rows *rows;
    struct visibility visibility;
    struct subtree trees[SIDES]; /* A top of 0 where the path was no directory. */
    struct pair top;
    struct dir_links links;
    struct diff_lines lines;
    struct retained retained;
    struct buf paths[SIDES];
    VEC(struct walk) walks; /* Those still to be done. */
    struct id_set walked;   /* The directories that are walked although they are in both trees. */
    uint64_t last_inode;    /* Of the changed rows. */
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

static int shows_name(const struct diff *d, enum side side, struct fs_name name, vv_error *err) {
    return visibility_shows_name(d->visibility, name, d->trees[side].top.as_of, err);
}

static int ask_directory(struct diff *d, enum side side, uint64_t dir, unsigned parts,
                         vv_error *err) {
    return visibility_ask_directory(d->visibility, &d->links, ref_on(d, side, dir), parts, err);
}

static int look_up(const struct diff *d, enum side side, struct fs_name name,
                   struct inode_version *out, vv_error *err) {
    *out = (struct inode_version){.as_of = d->trees[side].top.as_of};
    const int is_shown = name.dir ? shows_name(d, side, name, err) : 0;
    return is_shown > 0 ? history_look_up(d->rows, name, out->as_of, &out->attr, err) : is_shown;
}

/* Returns the worse state of the pair's directories. Unless both have kept their times, nobody can
 * say how their entries differ. */
static int state_of_pair(struct diff *d, const struct pair *p, vv_error *err) {
    int worst = RETAINED_KEPT;
    for (enum side side = OLD; side < SIDES; side++) {
        const int state = p->dirs[side]
                              ? retained_state_of(&d->retained, ref_on(d, side, p->dirs[side]), err)
                              : RETAINED_KEPT;
        if (state < 0) return state;
        worst = VV_MAX(worst, state);
    }
    return worst;
}

/* ---- Counterparts ---- */

static int is_in_tree(struct diff *d, enum side side, uint64_t dir, vv_error *err) {
    const int is_below =
        climber_reaches(dir_links_climber(&d->links), d->trees[side].top, dir, err);
    return is_below > 0 ? ask_directory(d, side, dir, VISIBLE_NAME, err) : is_below;
}

/* Whether a directory that is below the top on one side is so on the other too. */
static int survives(struct diff *d, enum side side, uint64_t dir, vv_error *err) {
    return dir == d->trees[other(side)].top.id ? 0 : is_in_tree(d, other(side), dir, err);
}

/* Goes from the counterpart of a directory's parent to its own, which is 0 if it has none. */
static int descend(struct diff *d, enum side side, uint64_t dir, uint64_t *counterpart,
                   vv_error *err) {
    struct dir_link link = {.name.name = ""};
    struct inode_version there;
    if (dir_links_latest(&d->links, ref_on(d, side, dir), &link, err) < 0 ||
        look_up(d, other(side), (struct fs_name){*counterpart, link.name.name}, &there, err) < 0)
        return vv_error_code(err);
    const int is_taken = is_directory(&there) ? survives(d, other(side), there.attr.id, err) : 1;
    *counterpart = is_taken ? 0 : there.attr.id;
    return VV_MIN(is_taken, 0);
}

/* Of a directory in that side's tree; 0 if it has none. */
static int find_counterpart(struct diff *d, enum side side, uint64_t dir, uint64_t *out,
                            vv_error *err) {
    VEC(uint64_t) below = {0}; /* The way up to a directory that is in both trees. */
    const uint64_t top = d->trees[side].top.id;
    int rc = 0;
    while (rc == 0 && dir != top && (rc = survives(d, side, dir, err)) == 0) {
        struct dir_link link = {.name.dir = top};
        if (dir_links_latest(&d->links, ref_on(d, side, dir), &link, err) < 0)
            rc = vv_error_code(err);
        else if (!VEC_PUSH(&below, dir))
            rc = vv_fail_memory(err);
        dir = link.name.dir;
    }
    *out = dir == top ? d->trees[other(side)].top.id : dir;
    while (rc >= 0 && *out != 0 && below.len > 0)
        rc = descend(d, side, below.at[--below.len], out, err);
    VEC_FREE(&below);
    return VV_MIN(rc, 0);
}

/* Returns 1 and the pair of a name, filled in for the other side only; or 0 if the name is not in
 * its side's tree, or is left out. */
static int locate(struct diff *d, enum side side, struct fs_name name, struct pair *out,
                  vv_error *err) {
    int is_inside = is_in_tree(d, side, name.dir, err);
    if (is_inside > 0) is_inside = shows_name(d, side, name, err);
    if (is_inside <= 0) return is_inside;
    *out = (struct pair){.name = name.name};
    out->dirs[side] = name.dir;
    const enum side far = other(side);
    if (find_counterpart(d, side, name.dir, &out->dirs[far], err) < 0 ||
        look_up(d, far, name_on(out, far), &out->inodes[far], err) < 0)
        return vv_error_code(err);
    const int state = state_of_pair(d, out, err);
    return state < 0 ? state : state == RETAINED_KEPT;
}

/* ---- Renames ---- */

struct on_side {
    struct diff *diff;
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
static int find_rename(struct diff *d, const struct pair *p, enum side side, struct link_name *out,
                       vv_error *err) {
    if (p == &d->top) return 0;
    const uint64_t id = p->inodes[side].attr.id;
    const struct fs_ref far = ref_on(d, other(side), id);
    if (is_directory(&p->inodes[side])) {
        const int rc = survives(d, side, id, err);
        struct dir_link link = {.name.name = ""};
        if (rc > 0 && dir_links_latest(&d->links, far, &link, err) < 0) return vv_error_code(err);
        link_name_set(out, link.name);
        if (rc <= 0 || retained_is_uniform(&d->retained)) return rc;
        return locate(d, other(side), link_name_of(out), &(struct pair){0}, err);
    }
    int found = links_find(d->rows, far, is_unmatched, &(struct on_side){d, other(side)}, out, err);
    struct link_name near;
    if (found > 0)
        found = links_find(d->rows, ref_on(d, side, id), is_unmatched, &(struct on_side){d, side},
                           &near, err);
    return found > 0 ? same_name(link_name_of(&near), name_on(p, side)) : found;
}

/* ---- Comparing pairs ---- */

static int add_walk(struct diff *d, uint64_t old_dir, uint64_t new_dir, vv_error *err) {
    return VEC_PUSH(&d->walks, ((struct walk){{old_dir, new_dir}})) ? 0 : vv_fail_memory(err);
}

/* One side of a change. */
struct end {
    struct fs_name name;
    const struct inode_version *inode; /* NULL if there is nothing on this side. */
};

static struct end end_on(const struct pair *p, enum side side) {
    return (struct end){name_on(p, side), &p->inodes[side]};
}

/* Also keeps the end's path. */
static int find_state(struct diff *d, enum side side, struct end end, struct file_state *out,
                      vv_error *err) {
    if (!end.inode) return 0;
    *out = (struct file_state){ref_on(d, side, end.inode->attr.id), .mode = end.inode->attr.mode};
    const int found = climber_get_path(dir_links_climber(&d->links), &d->trees[side], end.name,
                                       &d->paths[side], err);
    if (found == 0) return vv_fail(err, -EBADMSG, "a directory's links and entries disagree");
    return VV_MIN(found, 0);
}

static int find_hidden(struct diff *d, enum side side, struct end end, struct file_state *state,
                       vv_error *err) {
    if (!end.inode) return 0;
    const int parts = end.name.dir
                          ? visibility_ask(d->visibility, end.name, state->file, FILE_PARTS, err)
                          : visibility_ask_path(d->visibility, d->rows, d->trees[side].path,
                                                state->file.as_of, FILE_PARTS, err);
    state->hidden = FILE_PARTS & ~(unsigned)parts;
    return VV_MIN(parts, 0);
}

/* Returns whether a directory that is in both trees may differ in more than its changed rows. */
static int needs_walk(struct diff *d, uint64_t dir, const struct path_change *change,
                      vv_error *err) {
    /* A patch has to rename each file in a directory whose path has changed. */
    if (d->lines.request->visit_patch && strcmp(change->old_path, change->path) != 0) return 1;
    const unsigned parts = VISIBLE_CONTENT | VISIBLE_SEARCH;
    const int old = ask_directory(d, OLD, dir, parts, err);
    const int new = old < 0 ? old : ask_directory(d, NEW, dir, parts, err);
    return new < 0 ? new : old != new;
}

static int add_change(struct diff *d, struct end old, struct end new, bool is_renamed,
                      vv_error *err) {
    struct revision revision = {0};
    if (find_state(d, OLD, old, &revision.old, err) < 0 ||
        find_state(d, NEW, new, &revision.new, err) < 0)
        return vv_error_code(err);
    const bool is_compared = (old.inode && new.inode) || d->lines.request->visit_patch;
    if (is_compared && (find_hidden(d, OLD, old, &revision.old, err) < 0 ||
                        find_hidden(d, NEW, new, &revision.new, err) < 0))
        return vv_error_code(err);
    const struct path_change change = {(const char *)d->paths[old.inode ? OLD : NEW].ptr,
                                       (const char *)d->paths[new.inode ? NEW : OLD].ptr,
                                       is_renamed, &revision, 1};
    if (diff_lines_add(&d->lines, &change, err) < 0) return vv_error_code(err);

    const uint64_t id = revision.old.file.id;
    if (!S_ISDIR(revision.old.mode) || id != revision.new.file.id) return 0;
    int rc = needs_walk(d, id, &change, err);
    if (rc > 0) rc = id_set_add(&d->walked, id, err);
    return rc > 0 ? add_walk(d, id, id, err) : rc;
}

/* Adds the lines for one side's inode of a pair, when the other side has no match for it. */
static int add_unmatched(struct diff *d, const struct pair *p, enum side side, vv_error *err) {
    const struct inode_version *inode = &p->inodes[side];
    const uint64_t id = inode->attr.id;
    if (id == 0) return 0;
    struct link_name far;
    const int is_renamed = find_rename(d, p, side, &far, err);
    if (is_renamed < 0) return is_renamed;
    if (!is_renamed) {
        struct end ends[SIDES] = {0};
        ends[side] = end_on(p, side);
        /* The root is unmatched only beside the empty store, and nobody has added it. */
        const int rc = id == FS_ROOT_ID ? 0 : add_change(d, ends[OLD], ends[NEW], false, err);
        if (rc < 0 || !is_directory(inode)) return rc;
        return side == OLD ? add_walk(d, id, 0, err) : add_walk(d, 0, id, err);
    }
    if (side == OLD) return 0; /* The pair of its new name adds the line. */
    struct inode_version old;
    if (look_up(d, OLD, link_name_of(&far), &old, err) < 0) return vv_error_code(err);
    return add_change(d, (struct end){link_name_of(&far), &old}, end_on(p, NEW), true, err);
}

/* Whether the two inodes of a pair are compared with each other, or are a deletion and an
 * addition. */
static int are_matched(struct diff *d, const struct pair *p, vv_error *err) {
    const struct inode_version *const inodes = p->inodes;
    if (!is_directory(&inodes[OLD]) || !is_directory(&inodes[NEW]))
        return is_file(&inodes[OLD]) && is_file(&inodes[NEW]);
    if (p == &d->top || inodes[OLD].attr.id == inodes[NEW].attr.id) return 1;
    int moved = survives(d, OLD, inodes[OLD].attr.id, err);
    if (moved == 0) moved = survives(d, NEW, inodes[NEW].attr.id, err);
    return moved < 0 ? moved : !moved;
}

static int compare_pair(struct diff *d, const struct pair *p, vv_error *err) {
    int rc = state_of_pair(d, p, err);
    if (rc != RETAINED_KEPT) return VV_MIN(rc, 0);
    rc = are_matched(d, p, err);
    if (rc < 0) return rc;
    if (rc == 0) {
        rc = add_unmatched(d, p, OLD, err);
        return rc < 0 ? rc : add_unmatched(d, p, NEW, err);
    }
    const uint64_t old = p->inodes[OLD].attr.id;
    const uint64_t new = p->inodes[NEW].attr.id;
    rc = add_change(d, end_on(p, OLD), end_on(p, NEW), false, err);
    return rc == 0 && is_directory(&p->inodes[OLD]) && old != new ? add_walk(d, old, new, err) : rc;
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
};

static int walk_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    struct walking *w = context;
    w->pair.name = entry->name;
    if (cancel_check(err) < 0 || fill_pair(w->diff, &w->pair, err) < 0) return vv_error_code(err);
    const bool is_done = w->side == NEW && w->pair.inodes[OLD].attr.id != 0;
    return is_done ? 0 : compare_pair(w->diff, &w->pair, err);
}

/* Each walk may add further ones, which keeps the depth of a tree off the stack. */
static int do_walks(struct diff *d, vv_error *err) {
    while (d->walks.len > 0) {
        const struct walk walk = d->walks.at[--d->walks.len];
        struct walking w = {.diff = d, .pair.dirs = {walk.dirs[OLD], walk.dirs[NEW]}};
        for (w.side = OLD; w.side < SIDES; w.side++) {
            const struct fs_ref dir = ref_on(d, w.side, walk.dirs[w.side]);
            if (dir.id == 0 || !fs_keeps_history(dir.id)) continue;
            int rc = ask_directory(d, w.side, dir.id, VISIBLE_CONTENT, err);
            if (rc > 0) rc = rows_walk_entries(d->rows, dir, walk_entry, &w, err);
            if (rc < 0) return rc;
        }
    }
    return 0;
}

/* ---- Changed rows ---- */

static int visit_changed_entry(struct diff *d, vv_slice row, vv_error *err) {
    const uint64_t dir = rows_id_of(row);
    if ((dir == d->trees[OLD].top.id) != (dir == d->trees[NEW].top.id)) return 0;
    int rc = is_in_tree(d, OLD, dir, err);
    if (rc > 0) rc = is_in_tree(d, NEW, dir, err);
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

static int add_lines(struct diff *d, vv_error *err) {
    const struct fs_ref old = d->trees[OLD].top;
    const struct fs_ref new = d->trees[NEW].top;
    /* Every change of content is one of attributes too. */
    const uint64_t families =
        FAMILY_BIT(FAMILY_ENTRY) | FAMILY_BIT(FAMILY_META) | FAMILY_BIT(FAMILY_XATTR);
    int rc = compare_pair(d, &d->top, err);
    if (rc == 0 && old.id != 0 && new.id != 0)
        rc = history_list_changes(d->rows, families, old.as_of, new.as_of, visit_changed_row, d,
                                  err);
    return rc < 0 ? rc : do_walks(d, err);
}

static int open_side(struct diff *d, enum side side, const char *path, int64_t time,
                     struct moment *at, vv_error *err) {
    if (moment_pin(d->rows, time, at, err) < 0) return vv_error_code(err);
    struct inode_version *const inode = &d->top.inodes[side];
    int found = history_path_resolve(d->rows, path, at->time, &inode->attr, err);
    if (found > 0)
        found = visibility_ask_path(d->visibility, d->rows, path, at->time, VISIBLE_NAME, err);
    if (found <= 0) inode->attr = (struct fs_attr){0};
    inode->as_of = at->time;
    d->trees[side] = (struct subtree){{is_directory(inode) ? inode->attr.id : 0, at->time}, path};
    return VV_MIN(found, 0);
}

/* An ignored directory may be below the path, but at the path it would pass for unchanged. */
static int check_top(struct diff *d, enum side side, vv_error *err) {
    const struct subtree *const tree = &d->trees[side];
    uint64_t dir = 0;
    const int state = retained_state_of_path(&d->retained, tree->path, tree->top.as_of, &dir, err);
    if (state <= RETAINED_KEPT) return state;
    const int is_shown = ask_directory(d, side, dir, VISIBLE_NAME, err);
    if (is_shown <= 0) return is_shown;
    return vv_fail(err, -ERANGE, "%s %s", message_path(tree->path).text,
                   state == RETAINED_IGNORED
                       ? "is ignored at one of those times, so it has no history"
                       : "no longer keeps that time");
}

static int report_left_out(struct diff *d, const struct diff_request *request, vv_error *err) {
    for (enum side side = OLD; side < SIDES; side++) {
        const int rc = retained_require_below(&d->retained, request->path, request->excludes,
                                              d->visibility, d->trees[side].top.as_of, err);
        if (rc < 0) return rc == -ERANGE ? vv_wrap(err, "the comparison is incomplete") : rc;
    }
    return 0;
}

int history_diff(const struct rows *rows, const struct diff_request *request, int64_t from,
                 int64_t to, vv_error *err) {
    struct diff d = {.rows = rows, .visibility = request->visibility, .top.name = ""};
    struct moment at[SIDES] = {{0}};
    int rc = from == DIFF_FROM_NOTHING ? 0 : open_side(&d, OLD, request->path, from, &at[OLD], err);
    if (rc == 0) rc = open_side(&d, NEW, request->path, to, &at[NEW], err);
    if (from == DIFF_FROM_NOTHING) {
        d.top.inodes[OLD].as_of = at[NEW].time;
        d.trees[OLD] = (struct subtree){{0, at[NEW].time}, request->path};
    }
    const int64_t last = VV_MAX(at[OLD].time, at[NEW].time);
    d.links = (struct dir_links){.rows = rows, .as_of = last};
    if (rc == 0) rc = retained_open(rows, last, &d.retained, err);
    if (rc == 0) rc = check_top(&d, OLD, err);
    if (rc == 0) rc = check_top(&d, NEW, err);
    if (rc == 0 && d.top.inodes[OLD].attr.id == 0 && d.top.inodes[NEW].attr.id == 0)
        rc = vv_fail(err, -ENOENT, "there was no '%s' at either time",
                     message_path(request->path).text);
    if (rc == 0) rc = diff_lines_open(rows, request, &d.lines, err);
    if (rc == 0) rc = add_lines(&d, err);
    if (rc == 0) rc = diff_lines_visit(&d.lines, err);
    if (rc == 0) rc = report_left_out(&d, request, err);
    diff_lines_close(&d.lines);
    retained_close(&d.retained);
    dir_links_free(&d.links);
    id_set_free(&d.walked);
    VEC_FREE(&d.walks);
    for (enum side side = OLD; side < SIDES; side++) {
        buf_free(&d.paths[side]);
        moment_unpin(&at[side]);
    }
    return rc;
}
