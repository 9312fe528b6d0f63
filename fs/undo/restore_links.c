/* Finds the files that can stand for an original, so that hard links come back as such. */
#include "fs/history/discarded.h"
#include "fs/history/links.h"
#include "fs/undo/restore_state.h"

int restore_refuse_discarded(const struct restore *r, const struct fs_attr *original,
                             vv_error *err) {
    if (!r->is_preview || !r->may_meet_discarded || !S_ISREG(original->mode)) return 0;
    return discarded_refuse(r->rows, (struct fs_ref){original->id, r->then.time},
                            r->is_in_place ? walk_path(&r->walk) : NULL, err);
}

int restore_compare(const struct restore *r, uint64_t id, const struct inode_version *original,
                    vv_error *err) {
    if (restore_refuse_discarded(r, &original->attr, err) < 0) return vv_error_code(err);
    const int similarity =
        history_similarity(r->rows, (struct fs_ref){id, r->start.time}, original, err);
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
    if (rc > 0) rc = restore_compare(r, id, original, err);
    if (rc != SIMILAR_WHOLLY) return VV_MIN(rc, 0);
    *target = id;
    return restore_note_link_target(r, &original->attr, &original->attr, err);
}
