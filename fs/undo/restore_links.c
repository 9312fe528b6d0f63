/* Finds the files that can stand for an original, so that hard links come back as such. */
#include "fs/core/xattr_list.h"
#include "fs/history/discarded.h"
#include "fs/history/links.h"
#include "fs/undo/restore_state.h"
#include "fs/undo/user_attributes.h"

int restore_refuse_discarded(const struct restore *r, const struct fs_attr *original,
                             vv_error *err) {
    if (!r->is_preview || !r->may_meet_discarded || !S_ISREG(original->mode)) return 0;
    return discarded_refuse(r->rows, (struct fs_ref){original->id, r->then.time},
                            r->is_in_place ? walk_path(&r->walk) : NULL, err);
}

int restore_fit(const struct restore *r, const struct fs_attr *now,
                const struct inode_version *original, vv_error *err) {
    struct buf xattrs = {0};
    struct buf room = {0};
    int rc = xattr_list_read(r->rows, &original->attr, original->as_of, &xattrs, err);
    struct undo_attributes wanted = undo_attributes_of(&original->attr, buf_slice(&xattrs));
    if (rc == 0) rc = user_fit_attributes(r->request->user, now, &wanted, &room, err);
    buf_free(&xattrs);
    buf_free(&room);
    return rc;
}

/* For an inode that has the original's content. Only its owner can set its times. */
static int compare_for_user(const struct restore *r, uint64_t id,
                            const struct inode_version *original, vv_error *err) {
    struct fs_attr now;
    if (restore_get_at_start(r, id, &now, err) < 0) return vv_error_code(err);
    const int fit = restore_fit(r, &now, original, err);
    if (fit) return fit < 0 ? fit : SIMILAR_CONTENT;
    const bool has_times =
        same_mtime(&now, &original->attr) && same_timespec(now.atime, original->attr.atime);
    return has_times || !user_owns(r->request->user, &now) ? SIMILAR_WHOLLY : SIMILAR_BUT_FOR_TIMES;
}

int restore_compare(const struct restore *r, uint64_t id, const struct inode_version *original,
                    vv_error *err) {
    if (restore_refuse_discarded(r, &original->attr, err) < 0) return vv_error_code(err);
    int similarity = history_similarity(r->rows, (struct fs_ref){id, r->start.time}, original, err);
    if (r->request->user && similarity > SIMILAR_NOTHING && similarity < SIMILAR_WHOLLY)
        similarity = compare_for_user(r, id, original, err);
    return similarity == SIMILAR_BUT_FOR_TIMES && r->request->touches ? SIMILAR_WHOLLY : similarity;
}

int restore_note_link_target(struct restore *r, const struct fs_attr *original,
                             const struct fs_attr *target, vv_error *err) {
    if (S_ISDIR(original->mode) || (original->nlink <= 1 && target->nlink <= 1)) return 0;
    if (original->nlink > 1 && id_map_set(&r->link_targets, original->id, target->id, err) < 0)
        return vv_error_code(err);
    return id_map_set(&r->claimed, target->id, true, err);
}

struct old_name_search {
    const struct rows *rows;
    struct fs_ref file;
};

static int still_leads_there(void *context, struct fs_name name, vv_error *err) {
    const struct old_name_search *const s = context;
    uint64_t id;
    const int found =
        rows_get_entry(s->rows, (struct fs_ref){name.dir, s->file.as_of}, name.name, &id, err);
    return found <= 0 ? found : id == s->file.id;
}

int restore_find_link_target(struct restore *r, const struct inode_version *original,
                             uint64_t *target, vv_error *err) {
    const uint64_t id = original->attr.id;
    *target = id_map_get(&r->link_targets, id);
    if (*target || !r->is_in_place || S_ISDIR(original->attr.mode) || original->attr.nlink <= 1 ||
        id_map_get(&r->claimed, id))
        return 0;
    struct link_name kept;
    int rc = links_find(r->rows, (struct fs_ref){id, original->as_of}, still_leads_there,
                        &(struct old_name_search){r->rows, {id, r->start.time}}, &kept, err);
    if (rc > 0) rc = user_may_reach(r->request->user, id, err);
    if (rc > 0) rc = restore_compare(r, id, original, err);
    if (rc != SIMILAR_WHOLLY) return VV_MIN(rc, 0);
    *target = id;
    return restore_note_link_target(r, &original->attr, &original->attr, err);
}
