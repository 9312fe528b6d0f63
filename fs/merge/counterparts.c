#include "fs/merge/counterparts.h"

#include "fs/undo/merge_file.h"

#define KEY_OF_MISSING (UINT64_C(1) << FS_ID_BITS)

int counterparts_open(const struct rows *parent, struct branch_changes *changes,
                      struct counterparts *out, vv_error *err) {
    const struct merge_records *const records = branch_changes_records(changes);
    out->branch = records->rows;
    out->parent = parent;
    out->changes = changes;
    return tracker_open(parent, records->forked, VARVE_PRESENT, &out->tracker, err);
}

void counterparts_close(struct counterparts *c) {
    tracker_close(&c->tracker);
    VEC_FREE(&c->dirs);
    id_map_free(&c->by_id);
    id_map_free(&c->by_key);
    arena_free(&c->memory);
    buf_free(&c->record);
}

/* Returns whether the parent has ever had the link, and gives what it was there. One that is not
 * the base's is known if it has been merged, but that merge no longer counts. */
static int find_known_link(const struct counterparts *c, const struct branch_link *link,
                           bool is_base, struct link_ref *out, vv_error *err) {
    if (!link->version.attr.id) return 0;
    *out = link_ref_of(c->branch, link->version.attr.id, link->name);
    const struct merge_records *const records = branch_changes_records(c->changes);
    const int found =
        merge_records_get_counterpart(records, *out, is_base ? 0 : records->base, out, err);
    return found ? found : is_base;
}

/* ---- Directories ---- */

static const void *keep(struct counterparts *c, const void *bytes, size_t len) {
    void *const copy = arena_alloc(&c->memory, len);
    return copy ? memcpy(copy, bytes, len) : NULL;
}

static int find_directory(struct counterparts *c, const struct branch_change *change,
                          struct followed *out, vv_error *err) {
    *out = (struct followed){0};
    struct link_ref known;
    int rc = find_known_link(c, &change->base, true, &known, err);
    if (rc == 0) rc = find_known_link(c, &change->now, false, &known, err);
    if (rc <= 0) return rc;
    if (known.id == FS_ROOT_ID) {
        out->id = out->name.dir = FS_ROOT_ID;
        return 0;
    }
    const struct fs_ref dir = {known.id, counterparts_present(c)};
    rc = rows_get_link(c->parent, dir, &out->name.dir, out->name.name, err);
    if (rc > 0) out->id = known.id;
    if (rc != 0 || !change->base.version.attr.id) return VV_MIN(rc, 0);
    return tracker_follow(&c->tracker, known, (struct fs_name){0, ""}, true, out, err);
}

/* After an undo, one directory of the parent may stand both for a new one and for the `removed` one
 * that it replaced. That is then the new one's base, or their attributes would conflict. */
static int put_change(struct counterparts *c, struct branch_change change,
                      const struct dir_pair *removed, vv_error *err) {
    if (removed && !change.base.version.attr.id) {
        const struct branch_change removal = dir_pair_change(removed);
        change.base = removal.base;
        change.base_number = removal.base_number;
        change.differs = DIFFERS_IN_ATTRIBUTES; /* For all that is known. */
    }
    buf_clear(&c->record);
    branch_change_put(&c->record, &change);
    return buf_check(&c->record, err);
}

static int add_pair(struct counterparts *c, const struct branch_change *change,
                    struct dir_pair **out, vv_error *err) {
    struct followed found;
    if (find_directory(c, change, &found, err) < 0) return vv_error_code(err);
    /* Two directories of the present cannot both be one of the parent's. */
    const uint64_t now = change->now.version.attr.id;
    const struct dir_pair *const rival = counterparts_find_key(c, found.id);
    if (now && rival && dir_pair_change(rival).now.version.attr.id) found = (struct followed){0};
    if (put_change(c, *change, found.id ? rival : NULL, err) < 0) return vv_error_code(err);

    struct dir_pair *const pair = arena_alloc(&c->memory, sizeof *pair);
    const void *const record = keep(c, c->record.ptr, c->record.len);
    const char *const name = keep(c, found.name.name, strlen(found.name.name) + 1);
    if (!pair || !record || !name || !VEC_PUSH(&c->dirs, pair)) return vv_fail_memory(err);
    const uint64_t base = change->base.version.attr.id;
    *pair = (struct dir_pair){.change = slice_of(record, c->record.len),
                              .key = found.id ? found.id : KEY_OF_MISSING | (now ? now : base),
                              .theirs = found.id,
                              .their_name = {found.name.dir, name},
                              .is_settled = found.id || !base};
    *out = pair;
    if ((now && id_map_set_pointer(&c->by_id, now, pair, err) < 0) ||
        (base && !id_map_get(&c->by_id, base) &&
         id_map_set_pointer(&c->by_id, base, pair, err) < 0))
        return vv_error_code(err);
    if (!now && counterparts_find_key(c, pair->key)) return 0;
    return id_map_set_pointer(&c->by_key, pair->key, pair, err);
}

int counterparts_add_directory(struct counterparts *c, const struct branch_change *change,
                               vv_error *err) {
    struct dir_pair *pair;
    return add_pair(c, change, &pair, err);
}

/* Returns whether the directory had a name at that time. */
static int read_link(const struct rows *rows, struct fs_ref dir, struct link_name *name,
                     struct branch_link *out, vv_error *err) {
    *name = (struct link_name){.dir = FS_ROOT_ID};
    const int found =
        dir.id == FS_ROOT_ID ? 1 : rows_get_link(rows, dir, &name->dir, name->name, err);
    *out = (struct branch_link){.version.as_of = dir.as_of, .name.name = ""};
    if (found <= 0) return found;
    out->name = link_name_of(name);
    return history_get_attr(rows, dir, &out->version.attr, err);
}

static int get_unsettled(struct counterparts *c, const struct branch_link *link,
                         struct dir_pair **out, vv_error *err) {
    *out = id_map_get_pointer(&c->by_id, link->name.dir);
    if (*out) return 0;
    /* It is unchanged; or a pending change was in it, and its removal has been merged. */
    const struct merge_records *const records = branch_changes_records(c->changes);
    struct branch_change change = {.base_number = records->base};
    struct link_name name;
    struct fs_ref dir = {link->name.dir, branch_changes_present(c->changes)};
    int found = read_link(c->branch, dir, &name, &change.now, err);
    change.base = change.now;
    change.base.version.as_of = records->base_time;
    dir.as_of = link->version.as_of;
    if (found == 0) found = read_link(c->branch, dir, &name, &change.base, err);
    if (found == 0) return vv_fail(err, -EBADMSG, "a directory's links and entries disagree");
    return found < 0 ? found : add_pair(c, &change, out, err);
}

static int find_below(struct counterparts *c, const struct dir_pair *above, struct dir_pair *pair,
                      vv_error *err) {
    const struct fs_name name = {above->theirs, dir_pair_change(pair).base.name.name};
    struct followed found;
    if (tracker_follow(&c->tracker, (struct link_ref){0, 0}, name, true, &found, err) < 0)
        return vv_error_code(err);
    if (!found.id || counterparts_find_key(c, found.id)) return 0;
    pair->key = pair->theirs = found.id;
    pair->their_name = name;
    return id_map_set_pointer(&c->by_key, pair->key, pair, err);
}

int counterparts_settle(struct counterparts *c, struct dir_pair *pair, vv_error *err) {
    VEC(struct dir_pair *) below = {0};
    int rc = 0;
    while (rc == 0 && !pair->is_settled) {
        const struct branch_change change = dir_pair_change(pair);
        pair->is_settled = true;
        rc = VEC_PUSH(&below, pair) ? get_unsettled(c, &change.base, &pair, err)
                                    : vv_fail_memory(err);
    }
    for (; rc == 0 && below.len > 0; pair = below.at[--below.len])
        rc = find_below(c, pair, below.at[below.len - 1], err);
    VEC_FREE(&below);
    return rc;
}

int counterparts_get_directory(struct counterparts *c, const struct branch_link *link,
                               struct dir_pair **out, vv_error *err) {
    if (get_unsettled(c, link, out, err) < 0) return vv_error_code(err);
    VV_ASSERT(*out);
    return counterparts_settle(c, *out, err);
}

int counterparts_get_place(struct counterparts *c, const struct branch_link *link,
                           struct fs_name *out, vv_error *err) {
    *out = (struct fs_name){0, ""};
    struct dir_pair *dir;
    if (!link->version.attr.id) return 0;
    if (counterparts_get_directory(c, link, &dir, err) < 0) return vv_error_code(err);
    *out = (struct fs_name){dir->key, link->name.name};
    return 0;
}

static int land_below(struct counterparts *c, const struct dir_pair *above, struct dir_pair *pair,
                      vv_error *err) {
    const struct branch_change change = dir_pair_change(pair);
    const struct fs_name name = {above->lands_exactly ? above->landing : 0,
                                 change_last(&change)->name.name};
    struct fs_attr holder;
    const int found = history_look_up(c->parent, name, counterparts_present(c), &holder, err);
    if (found < 0) return found;
    pair->lands_exactly = found && S_ISDIR(holder.mode);
    pair->landing = pair->lands_exactly ? holder.id : above->landing;
    return 0;
}

int counterparts_find_landing(struct counterparts *c, struct dir_pair *pair, vv_error *err) {
    VEC(struct dir_pair *) below = {0};
    int rc = 0;
    while (rc == 0 && !pair->landing && !pair->theirs) {
        const struct branch_change change = dir_pair_change(pair);
        if (below.len > c->dirs.len)
            rc = vv_fail(err, -EBADMSG, "a directory is its own ancestor");
        else if (!VEC_PUSH(&below, pair))
            rc = vv_fail_memory(err);
        else
            rc = counterparts_get_directory(c, change_last(&change), &pair, err);
    }
    if (rc == 0 && pair->theirs) {
        pair->landing = pair->theirs;
        pair->lands_exactly = true;
    }
    for (; rc == 0 && below.len > 0; pair = below.at[--below.len])
        rc = land_below(c, pair, below.at[below.len - 1], err);
    VEC_FREE(&below);
    return rc;
}

/* ---- Files ---- */

static int has_content_of(const struct counterparts *c, uint64_t id, const struct branch_link *link,
                          vv_error *err) {
    struct inode_version file = {.as_of = counterparts_present(c)};
    if (!id) return 0;
    int rc = history_get_attr(c->parent, (struct fs_ref){id, file.as_of}, &file.attr, err);
    if (rc > 0) rc = history_same_content_in(c->branch, &link->version, c->parent, &file, err);
    return rc == -EBADMSG || rc == -ENODATA ? 0 : rc;
}

/* One name may have passed from file to file in a merge, and back in its undo. Successors then lead
 * astray, so a new file that is in the link's place and has its content comes first. */
static int follow_link(struct counterparts *c, const struct branch_link *link, bool is_base,
                       struct followed *out, vv_error *err) {
    struct link_ref known;
    struct dir_pair *dir;
    const int is_known = find_known_link(c, link, is_base, &known, err);
    if (is_known <= 0) return is_known;
    if (counterparts_get_directory(c, link, &dir, err) < 0) return vv_error_code(err);
    const struct fs_name likely = {dir->theirs, link->name.name};
    if (tracker_follow(&c->tracker, known, likely, false, out, err) < 0) return vv_error_code(err);
    if (!out->id || out->rank <= FOUND_RENAMED) return 0;

    struct followed there;
    if (tracker_follow(&c->tracker, (struct link_ref){0, 0}, likely, false, &there, err) < 0)
        return vv_error_code(err);
    const int is_back = has_content_of(c, there.id, link, err);
    if (is_back > 0) {
        *out = there;
        out->rank = is_base ? FOUND_RENAMED : FOUND_BY_PATH;
    } else if (!is_base) {
        *out = (struct followed){0};
    }
    return VV_MIN(is_back, 0);
}

/* Returns whether an earlier merge has brought the file that was found, for another that has that
 * name in the branch. The name may have been free because of a conflict that is still pending. */
static int belongs_to_another(struct counterparts *c, const struct branch_change *change,
                              const struct followed *found, vv_error *err) {
    const struct dir_pair *const dir = counterparts_find_key(c, found->name.dir);
    if (!dir) return 0;
    const struct merge_records *const records = branch_changes_records(c->changes);
    const struct fs_name name = {dir_pair_change(dir).now.version.attr.id, found->name.name};
    struct fs_attr holder;
    struct link_ref known;
    struct followed other;
    int rc = history_look_up(c->branch, name, records->base_time, &holder, err);
    if (rc <= 0) return rc;
    /* The holder may be this very file, with a counterpart from a merge that was undone. */
    const struct link_ref link = link_ref_of(c->branch, holder.id, name);
    struct pending_change pending;
    rc = merge_records_get_pending(records, link, &pending, err);
    if (rc < 0 || (rc > 0 && pending.from.id == change->base.version.attr.id)) return VV_MIN(rc, 0);
    rc = merge_records_get_counterpart(records, link, 0, &known, err);
    if (rc <= 0) return rc;
    if (tracker_follow(&c->tracker, known, link_name_of(&found->name), false, &other, err) < 0)
        return vv_error_code(err);
    return other.id == found->id && other.rank < found->rank;
}

int counterparts_find_file(struct counterparts *c, const struct branch_change *change,
                           struct followed *out, vv_error *err) {
    *out = (struct followed){0};
    if (follow_link(c, &change->base, true, out, err) < 0) return vv_error_code(err);
    if (out->rank > FOUND_RENAMED &&
        change->base_number != branch_changes_records(c->changes)->base) {
        const int is_taken = belongs_to_another(c, change, out, err);
        if (is_taken < 0) return is_taken;
        if (is_taken) *out = (struct followed){0};
    }
    return out->id ? 0 : follow_link(c, &change->now, false, out, err);
}
