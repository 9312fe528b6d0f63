#include "fs/merge/tracker.h"

int tracker_open(const struct rows *rows, int64_t since, int64_t present, struct tracker *out,
                 vv_error *err) {
    out->successors.choice = &out->choice;
    if (choice_open_at(rows, &(struct who){.since = since}, present, &out->choice, err) < 0)
        return vv_error_code(err);
    if (out->choice.window.start.time == VV_MIN(since, tracker_present(out))) return 0;
    return vv_fail(err, -ERANGE, "the time of the branch's fork or last merge is not readable");
}

void tracker_close(struct tracker *t) {
    for (size_t i = 0; i < VV_COUNT(t->histories); i++) inode_history_free(&t->histories[i]);
    successors_free(&t->successors);
    choice_close(&t->choice);
}

static bool has_name(const struct tracker *t, struct link_ref link, struct fs_name name) {
    return link_ref_of(t->choice.rows, link.id, name).name_hash == link.name_hash;
}

/* What has the name must be a new inode, or `former` linked there again. */
static int find_by_path(struct tracker *t, uint64_t former, struct fs_name name, bool is_directory,
                        struct followed *out, vv_error *err) {
    const struct rows *const rows = t->choice.rows;
    struct fs_attr holder;
    if (!name.dir) return 0;
    if (successors_get_key(&t->successors, name.dir, &name.dir, err) < 0) return vv_error_code(err);
    int rc = history_look_up(rows, name, tracker_present(t), &holder, err);
    if (rc <= 0 || S_ISDIR(holder.mode) != is_directory) return VV_MIN(rc, 0);
    const uint64_t id = holder.id;
    const struct fs_ref at_start = {id, t->choice.window.start.time};
    rc = id == former ? 0 : rows_get_attr(rows, at_start, &holder, err);
    if (rc != 0) return VV_MIN(rc, 0);
    out->id = id;
    out->rank = FOUND_BY_PATH;
    link_name_set(&out->name, name);
    return 0;
}

static int follow_binding(struct tracker *t, size_t index, struct fs_name likely,
                          struct followed *out, vv_error *err) {
    struct inode_history *h = &t->histories[0];
    struct inode_history *next = &t->histories[1];
    unsigned rank = FOUND_UNMOVED;
    while (h->bindings.at[index].last != NO_INDEX) {
        const struct binding *const binding = &h->bindings.at[index];
        const struct departure from = {h, binding, 0};
        const int is_succeeded = successors_find(&t->successors, &from, next, &index, err);
        if (is_succeeded < 0) return is_succeeded;
        if (is_succeeded) {
            struct inode_history *const former = h;
            h = next;
            next = former;
            rank = FOUND_SUCCESSOR;
        } else if (binding->renamed_to != NO_INDEX) {
            index = binding->renamed_to;
            if (rank == FOUND_UNMOVED) rank = FOUND_RENAMED;
        } else {
            const int rc = find_by_path(t, h->id, binding->name, S_ISDIR(h->type), out, err);
            return rc < 0 || out->id ? rc
                                     : find_by_path(t, h->id, likely, S_ISDIR(h->type), out, err);
        }
    }
    out->id = h->id;
    out->rank = rank;
    link_name_set(&out->name, h->bindings.at[index].name);
    return 0;
}

int tracker_follow(struct tracker *t, struct link_ref link, struct fs_name likely,
                   bool is_directory, struct followed *out, vv_error *err) {
    *out = (struct followed){0};
    if (!link.id) return find_by_path(t, link.id, likely, is_directory, out, err);

    uint64_t holder = link.id == FS_ROOT_ID ? FS_ROOT_ID : 0;
    const struct fs_ref dir = {likely.dir, tracker_present(t)};
    if (!holder && likely.dir && has_name(t, link, likely) &&
        rows_get_entry(t->choice.rows, dir, likely.name, &holder, err) < 0)
        return vv_error_code(err);
    if (holder == link.id) {
        out->id = link.id;
        link_name_set(&out->name, likely);
        return 0;
    }

    struct inode_history *const h = &t->histories[0];
    if (inode_history_load(h, &t->choice, (struct fs_ref){link.id, dir.as_of}, err) < 0)
        return vv_error_code(err);
    for (size_t i = h->bindings.len; i-- > 0;)
        if (has_name(t, link, h->bindings.at[i].name))
            return follow_binding(t, i, likely, out, err);
    /* Retention has thinned that name away. */
    if (h->bindings.len > 0 && !h->has_links)
        return follow_binding(t, h->bindings.len - 1, likely, out, err);
    return find_by_path(t, link.id, likely, is_directory, out, err);
}
