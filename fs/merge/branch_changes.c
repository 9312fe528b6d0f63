/* Each name that a changed inode had at the base is followed to the present, where it claims a
 * name. A sorter brings the claims to one name together with the record which says that the name
 * exists. The best claim is that name's base, the others were deleted, and a name without any is
 * new. */
#include "fs/merge/branch_changes.h"

#include "base/cancel.h"
#include "fs/history/branch_setup.h"
#include "fs/undo/merge_item.h"
#include "fs/undo/units.h"

enum {
    RANK_NEW = FOUND_RANKS,
    RANK_IGNORED,
};

enum { /* The state of a directory is one of these, or the id of the topmost that is ignored. */
    DIR_SHOWN = 1,
    DIR_STAGED, /* No path leads to it. */
};

/* Where a name comes from. */
struct origin {
    struct fs_ref inode; /* Of id 0 if it is new. */
    struct link_name name;
    uint32_t number; /* Of the base. */
};

struct pinned_base {
    uint32_t number;
    struct moment moment; /* Of time 0 if its snapshot has been deleted. */
};

struct branch_changes {
    const struct rows *rows;
    struct merge_records records;
    struct tracker tracker;
    VEC(struct pinned_base) bases; /* Those of pending changes. */
    bool may_have_pending;
    bool walks_moved;

    struct sorter *claims;
    struct id_map dir_states;
    struct id_map ignored;    /* The directories that have been noted as such. */
    VEC(struct fs_ref) walks; /* The directories whose entries are still to be included. */
    struct id_map walked;

    struct fs_attr attr; /* Of the inode whose names are being listed. */
};

int branch_changes_open(const struct rows *branch, int64_t present, struct branch_changes **out,
                        vv_error *err) {
    struct branch_changes *const c = calloc(1, sizeof *c);
    if (!c) return vv_fail_memory(err);
    c->rows = branch;
    if (merge_records_open(branch, &c->records, err) < 0 ||
        tracker_open(branch, c->records.base_time, present, &c->tracker, err) < 0 ||
        sorter_open(branch, &c->claims, err) < 0) {
        branch_changes_close(c);
        return vv_error_code(err);
    }
    *out = c;
    return 0;
}

void branch_changes_close(struct branch_changes *c) {
    if (!c) return;
    for (size_t i = 0; i < c->bases.len; i++) moment_unpin(&c->bases.at[i].moment);
    VEC_FREE(&c->bases);
    VEC_FREE(&c->walks);
    id_map_free(&c->walked);
    id_map_free(&c->ignored);
    id_map_free(&c->dir_states);
    sorter_close(c->claims);
    tracker_close(&c->tracker);
    merge_records_close(&c->records);
    free(c);
}

int64_t branch_changes_present(const struct branch_changes *c) {
    return tracker_present(&c->tracker);
}

struct merge_records *branch_changes_records(struct branch_changes *c) {
    return &c->records;
}

static int64_t base_time(const struct branch_changes *c) {
    return c->tracker.choice.window.start.time;
}

static uint64_t hash_of(struct fs_ref ref) {
    return id_map_hash(ref.id, slice_of(&ref.as_of, sizeof ref.as_of));
}

/* ---- Ignored directories ---- */

static int find_ignored_top(struct branch_changes *c, struct fs_ref dir, uint64_t *out,
                            vv_error *err) {
    struct retained *const retained = &c->tracker.choice.retained;
    for (*out = 0; dir.id != FS_ROOT_ID;) {
        struct fs_attr attr;
        int rc = retained_would_ignore(retained, dir, dir.as_of, err);
        /* What a new rule hides must not pass for deleted. */
        if (rc == 0 && dir.as_of != branch_changes_present(c))
            rc = retained_would_ignore(retained, dir, branch_changes_present(c), err);
        if (rc < 0 || history_get_attr(c->rows, dir, &attr, err) < 0) return vv_error_code(err);
        if (rc == 0 && fs_holds_history(&attr)) break;
        *out = dir.id;
        dir.id = attr.parent;
    }
    return 0;
}

static int get_state(struct branch_changes *c, struct fs_ref dir, uint64_t *out, vv_error *err) {
    *out = id_map_get(&c->dir_states, hash_of(dir));
    if (*out) return 0;
    const struct fs_ref root = {FS_ROOT_ID, dir.as_of};
    const int is_named = links_lead_to(c->rows, root, dir.id, err);
    if (is_named < 0 || (is_named && find_ignored_top(c, dir, out, err) < 0))
        return vv_error_code(err);
    if (!*out) *out = is_named ? DIR_SHOWN : DIR_STAGED;
    return id_map_set(&c->dir_states, hash_of(dir), *out, err);
}

/* Returns whether a merge deals with a name in `dir`. An ignored directory itself is left out too.
 */
static int is_shown(struct branch_changes *c, struct fs_ref inode, uint64_t dir, bool is_directory,
                    vv_error *err) {
    uint64_t state = 0;
    const struct fs_ref ref = {is_directory ? inode.id : dir, inode.as_of};
    if (inode.id && get_state(c, ref, &state, err) < 0) return vv_error_code(err);
    return state == DIR_SHOWN;
}

/* ---- Claims ---- */

static int add_claim(struct branch_changes *c, bool is_directory, const struct followed *to,
                     const struct origin *from, vv_error *err) {
    struct buf *const record = sorter_new_record(c->claims);
    buf_put_u8(record, !is_directory);
    buf_put_u64(record, to->id);
    place_put(record, link_name_of(&to->name));
    buf_put_u8(record, (uint8_t)to->rank);
    buf_put_varint(record, from->inode.id);
    buf_put_signed(record, from->inode.as_of);
    place_put(record, from->inode.id ? link_name_of(&from->name) : (struct fs_name){0, ""});
    buf_put_varint(record, from->number);
    return sorter_add(c->claims, err);
}

static struct origin no_origin(const struct branch_changes *c) {
    return (struct origin){.inode.as_of = base_time(c), .number = c->records.base};
}

static int add_walk(struct branch_changes *c, struct fs_ref dir, vv_error *err) {
    if (id_map_get(&c->walked, hash_of(dir))) return 0;
    if (!VEC_PUSH(&c->walks, dir)) return vv_fail_memory(err);
    return id_map_set(&c->walked, hash_of(dir), true, err);
}

/* A link that was ignored and is no longer has never been merged. Returns whether the fork has it,
 * which keeps ignored directories too, and then makes that its origin. */
static int find_at_fork(struct branch_changes *c, uint64_t id, struct fs_name name,
                        bool is_directory, struct origin *out, vv_error *err) {
    const int64_t forked = c->records.forked;
    struct link_ref link = link_ref_of(c->rows, id, name);
    int64_t setup_end = 0;
    struct fs_attr dir;
    if (branch_setup_end(c->rows, &setup_end, err) < 0) return vv_error_code(err);
    if (setup_end > forked) return 0; /* A branch of the past has been emptied of those. */
    uint64_t holder = 0;
    int rc = rows_get_entry(c->rows, (struct fs_ref){name.dir, forked}, name.name, &holder, err);
    if (rc < 0 || holder != id) return VV_MIN(rc, 0);
    const struct fs_ref ref = {is_directory ? id : name.dir, forked};
    rc = links_lead_to(c->rows, (struct fs_ref){FS_ROOT_ID, forked}, ref.id, err);
    if (rc > 0) rc = history_get_attr(c->rows, ref, &dir, err);
    if (rc <= 0 || !fs_holds_history(&dir)) return VV_MIN(rc, 0);
    rc = retained_would_ignore(&c->tracker.choice.retained, ref, branch_changes_present(c), err);
    if (rc == 0) rc = merge_records_get_counterpart(&c->records, link, 0, &link, err);
    if (rc != 0) return VV_MIN(rc, 0);
    *out = (struct origin){.inode = {id, forked}};
    link_name_set(&out->name, name);
    return 1;
}

/* A side on which it is not shown counts as not having it. `old` is the link at the newest base, or
 * NULL. */
static int claim(struct branch_changes *c, bool is_directory, struct followed *to,
                 struct origin *from, const struct origin *old, vv_error *err) {
    const struct fs_ref now = {to->id, branch_changes_present(c)};
    const int was_shown = is_shown(c, from->inode, from->name.dir, is_directory, err);
    if (was_shown < 0) return was_shown;
    const int is_still = is_shown(c, now, to->name.dir, is_directory, err);
    if (is_still < 0) return is_still;
    const bool is_moved = !same_name(link_name_of(&from->name), link_name_of(&to->name));
    /* What is in it comes, goes or moves with it, although that has not changed. */
    const bool is_walked = was_shown != is_still || (c->walks_moved && is_still && is_moved);
    if (is_directory && to->id && is_walked &&
        add_walk(c, is_still ? now : (struct fs_ref){from->inode.id, base_time(c)}, err) < 0)
        return vv_error_code(err);
    int has_origin = was_shown;
    if (!was_shown && old && (is_still || !to->id))
        has_origin =
            find_at_fork(c, old->inode.id, link_name_of(&old->name), is_directory, from, err);
    if (has_origin < 0) return has_origin;
    if (!has_origin) from->inode.id = 0;
    if (!is_still) *to = (struct followed){0};
    return has_origin || is_still ? add_claim(c, is_directory, to, from, err) : 0;
}

/* ---- Pending changes ---- */

static int pin_base(struct branch_changes *c, uint32_t number, int64_t *out, vv_error *err) {
    for (size_t i = 0; i < c->bases.len; i++) {
        *out = c->bases.at[i].moment.time;
        if (c->bases.at[i].number == number) return 0;
    }
    if (!VEC_PUSH(&c->bases, ((struct pinned_base){.number = number}))) return vv_fail_memory(err);
    *out = 0;
    const int found = merge_records_get_time(&c->records, number, out, err);
    if (found <= 0) return found;
    return moment_pin(c->rows, *out, &c->bases.at[c->bases.len - 1].moment, err);
}

struct name_search {
    const struct rows *rows;
    struct link_ref link;
    struct link_name *out;
};

static int take_if_named(void *context, struct fs_name name, vv_error *err) {
    (void)err;
    const struct name_search *const s = context;
    if (link_ref_of(s->rows, s->link.id, name).name_hash != s->link.name_hash) return 0;
    link_name_set(s->out, name);
    return 1;
}

/* A purge may have taken it, and then the change counts as an addition. */
static int find_origin(struct branch_changes *c, const struct pending_change *change,
                       struct origin *out, vv_error *err) {
    *out = (struct origin){.inode.id = change->from.id, .number = change->base};
    if (pin_base(c, change->base, &out->inode.as_of, err) < 0) return vv_error_code(err);
    if (!out->inode.as_of) *out = no_origin(c);
    if (change->from.id == FS_ROOT_ID) out->inode.id = out->name.dir = FS_ROOT_ID;
    if (out->inode.id <= FS_ROOT_ID) return 0;
    struct name_search search = {c->rows, change->from, &out->name};
    const int found = links_list(c->rows, out->inode, take_if_named, &search, err);
    if (found == 0) out->inode.id = 0;
    return VV_MIN(found, 0);
}

/* ---- Inodes ---- */

static int follow_old_name(void *context, struct fs_name name, vv_error *err) {
    struct branch_changes *const c = context;
    const bool is_directory = S_ISDIR(c->attr.mode);
    const struct link_ref link = link_ref_of(c->rows, c->attr.id, name);
    struct origin from = no_origin(c);
    from.inode.id = link.id;
    link_name_set(&from.name, name);
    const struct origin old = from;
    struct pending_change pending;
    struct followed to;
    const int is_pending =
        c->may_have_pending ? merge_records_get_pending(&c->records, link, &pending, err) : 0;
    if (is_pending < 0 || (is_pending && find_origin(c, &pending, &from, err) < 0) ||
        tracker_follow(&c->tracker, link, name, is_directory, &to, err) < 0)
        return vv_error_code(err);
    return claim(c, is_directory, &to, &from, &old, err);
}

static int note_ignored(struct branch_changes *c, uint64_t top, vv_error *err) {
    if (id_map_get(&c->ignored, top)) return 0;
    const struct origin none = no_origin(c);
    const struct fs_ref dir = {top, branch_changes_present(c)};
    struct followed to = {.id = top, .rank = RANK_IGNORED};
    if (id_map_set(&c->ignored, top, true, err) < 0 ||
        rows_get_link(c->rows, dir, &to.name.dir, to.name.name, err) < 0)
        return vv_error_code(err);
    return add_claim(c, true, &to, &none, err);
}

static int add_present_name(void *context, struct fs_name name, vv_error *err) {
    struct branch_changes *const c = context;
    const bool is_directory = S_ISDIR(c->attr.mode);
    const struct fs_ref dir = {is_directory ? c->attr.id : name.dir, branch_changes_present(c)};
    uint64_t state;
    if (get_state(c, dir, &state, err) < 0) return vv_error_code(err);
    if (state != DIR_SHOWN) return state == DIR_STAGED ? 0 : note_ignored(c, state, err);
    const struct origin none = no_origin(c);
    struct followed to = {.id = c->attr.id, .rank = RANK_NEW};
    link_name_set(&to.name, name);
    return add_claim(c, is_directory, &to, &none, err);
}

/* Returns whether the inode existed. */
static int list_names(struct branch_changes *c, struct fs_ref inode, links_visitor *visit,
                      vv_error *err) {
    int rc = rows_get_attr(c->rows, inode, &c->attr, err);
    if (rc <= 0 || c->attr.nlink == 0) return VV_MIN(rc, 0);
    rc = inode.id == FS_ROOT_ID ? visit(c, (struct fs_name){FS_ROOT_ID, ""}, err)
                                : links_list(c->rows, inode, visit, c, err);
    return rc < 0 ? rc : 1;
}

static int add_inode(void *context, uint64_t id, vv_error *err) {
    struct branch_changes *const c = context;
    if (cancel_check(err) < 0) return vv_error_code(err);
    if (!fs_keeps_history(id)) return 0;
    const struct fs_ref old = {id, base_time(c)};
    const struct fs_ref now = {id, branch_changes_present(c)};
    const int existed = list_names(c, old, follow_old_name, err);
    if (existed < 0) return existed;
    const int exists = list_names(c, now, add_present_name, err);
    if (exists <= 0 || !existed || !S_ISDIR(c->attr.mode)) return VV_MIN(exists, 0);
    /* The top of a staged copy had no name to be followed. */
    uint64_t state;
    if (get_state(c, old, &state, err) < 0) return vv_error_code(err);
    return state == DIR_STAGED ? add_walk(c, now, err) : 0;
}

/* A file that the branch makes under the name of a pending deletion takes that back. */
static int add_pending(void *context, const struct pending_change *change, vv_error *err) {
    struct branch_changes *const c = context;
    c->may_have_pending = true;
    if (change->to.id) return add_inode(c, change->to.id, err);
    struct origin from;
    struct fs_attr attr;
    struct followed to;
    if (find_origin(c, change, &from, err) < 0) return vv_error_code(err);
    if (!from.inode.id) return 0;
    if (history_get_attr(c->rows, from.inode, &attr, err) < 0 ||
        tracker_follow(&c->tracker, (struct link_ref){0, 0}, link_name_of(&from.name),
                       S_ISDIR(attr.mode), &to, err) < 0)
        return vv_error_code(err);
    return claim(c, S_ISDIR(attr.mode), &to, &from, NULL, err);
}

/* ---- What is included although it has not changed ---- */

struct walking {
    struct branch_changes *changes;
    int64_t time;
};

static int include_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    const struct walking *const w = context;
    struct branch_changes *const c = w->changes;
    if (add_inode(c, entry->id, err) < 0) return vv_error_code(err);
    if (!S_ISDIR(entry->type) || !fs_keeps_history(entry->id)) return 0;
    const struct fs_ref dir = {entry->id, w->time};
    const int goes_on = is_shown(c, dir, 0, true, err);
    return goes_on <= 0 ? goes_on : add_walk(c, dir, err);
}

int branch_changes_include(struct branch_changes *c, uint64_t id, vv_error *err) {
    struct fs_attr attr;
    struct walking now = {c, branch_changes_present(c)};
    c->may_have_pending = true;
    if (history_get_attr(c->rows, (struct fs_ref){id, now.time}, &attr, err) < 0)
        return vv_error_code(err);
    return include_entry(&now, &(struct fs_entry){.id = id, .type = attr.mode}, err);
}

void branch_changes_include_moved(struct branch_changes *c) {
    c->walks_moved = true;
}

static int add_claims(struct branch_changes *c, vv_error *err) {
    int rc = merge_records_list_pending(&c->records, add_pending, c, err);
    if (rc == 0)
        rc = who_list_inodes(c->tracker.choice.window.matcher, branch_changes_present(c), add_inode,
                             c, err);
    while (rc == 0 && c->walks.len > 0) {
        const struct fs_ref dir = c->walks.at[--c->walks.len];
        rc = rows_walk_entries(c->rows, dir, include_entry, &(struct walking){c, dir.as_of}, err);
    }
    return rc;
}

/* ---- Changes ---- */

struct listing {
    struct branch_changes *changes;
    branch_change_visitor *visit;
    void *context;
    uint64_t id; /* These two are what was claimed last. */
    struct link_name name;
};

static int read_link(const struct rows *rows, struct branch_link *link, vv_error *err) {
    const struct fs_ref inode = branch_link_inode(link);
    return inode.id ? history_get_attr(rows, inode, &link->version.attr, err) : 0;
}

static int compare_sides(struct branch_changes *c, struct branch_change *change, vv_error *err) {
    if (read_link(c->rows, &change->base, err) < 0 || read_link(c->rows, &change->now, err) < 0)
        return vv_error_code(err);
    const struct merged_file base = {.version = change->base.version};
    const struct merged_file now = {.version = change->now.version};
    const bool is_git_index = strcmp(change->now.name.name, GIT_INDEX_NAME) == 0;
    const int differs = merged_file_compare(c->rows, &base, &now, is_git_index, err);
    if (differs < 0 && differs != -EBADMSG && differs != -ENODATA) return differs;
    change->differs = differs < 0 ? DIFFERS_IN_CONTENT : (unsigned)differs;
    if (change_alters_links(change)) change->differs |= DIFFERS_IN_CONTENT;

    struct fs_name old = change->base.name;
    if (old.dir && change->now.name.dir && old.dir != change->now.name.dir &&
        successors_get_key(&c->tracker.successors, old.dir, &old.dir, err) < 0)
        return vv_error_code(err);
    change->is_moved = !same_name(old, change->now.name);
    return 0;
}

static int take_claim(void *context, vv_slice record, vv_error *err) {
    struct listing *const l = context;
    struct cursor c = cursor_over(slice_from(record, 1));
    struct branch_change change = {.now.version.as_of = branch_changes_present(l->changes)};
    struct fs_attr *const now = &change.now.version.attr;
    now->id = cursor_u64(&c);
    change.now.name = place_take(&c);
    change.is_ignored = cursor_u8(&c) == RANK_IGNORED;
    change.base.version.attr.id = cursor_varint(&c);
    change.base.version.as_of = cursor_signed(&c);
    change.base.name = place_take(&c);
    change.base_number = (uint32_t)cursor_varint(&c);
    if (now->id == l->id && same_name(change.now.name, link_name_of(&l->name))) {
        now->id = 0;
        change.now.name = (struct fs_name){0, ""};
    } else {
        l->id = now->id;
        link_name_set(&l->name, change.now.name);
    }
    if (!now->id && !change.base.version.attr.id) return 0;
    if (compare_sides(l->changes, &change, err) < 0) return vv_error_code(err);
    return l->visit(l->context, &change, err);
}

int branch_changes_list(struct branch_changes *c, branch_change_visitor *visit, void *context,
                        vv_error *err) {
    struct listing listing = {.changes = c, .visit = visit, .context = context};
    int rc = add_claims(c, err);
    if (rc == 0) rc = sorter_drain(c->claims, take_claim, &listing, err);
    sorter_close(c->claims); /* A merge goes on with several more. */
    c->claims = NULL;
    return rc;
}

static void put_link(struct buf *record, const struct branch_link *link) {
    attr_put(record, &link->version.attr);
    buf_put_signed(record, link->version.as_of);
    place_put(record, link->name);
}

static void take_link(struct cursor *record, struct branch_link *out) {
    out->version.attr = attr_take(record);
    out->version.as_of = cursor_signed(record);
    out->name = place_take(record);
}

void branch_change_put(struct buf *record, const struct branch_change *change) {
    put_link(record, &change->base);
    put_link(record, &change->now);
    buf_put_varint(record, change->base_number);
    buf_put_u8(record, change->is_moved);
    buf_put_u8(record, (uint8_t)change->differs);
    buf_put_u8(record, change->is_ignored);
}

void branch_change_take(struct cursor *record, struct branch_change *out) {
    take_link(record, &out->base);
    take_link(record, &out->now);
    out->base_number = (uint32_t)cursor_varint(record);
    out->is_moved = cursor_u8(record);
    out->differs = cursor_u8(record);
    out->is_ignored = cursor_u8(record);
}
