#include "fs/fsck/ledger.h"

void findings_free(struct finding_list *l) {
    VEC_FREE(&l->items);
    arena_free(&l->space);
}

static bool join_blobs(struct finding_list *l, const struct finding *finding) {
    const struct finding *const last = l->items.len ? &l->items.at[l->items.len - 1] : NULL;
    if (!last || !last->loss || !finding->loss) return false;
    struct loss *const a = l->last_loss;
    const struct loss *const b = finding->loss;
    if (a->kind != LOSS_BLOB || b->kind != LOSS_BLOB || a->blob.pack != b->blob.pack ||
        a->table != b->table || a->family != b->family || !slice_equal(a->first_row, b->first_row))
        return false;
    a->from = VV_MIN(a->from, b->from);
    a->newest = VV_MAX(a->newest, b->newest);
    a->until = VV_MAX(a->until, b->until);
    return true;
}

int findings_add(void *findings, const struct finding *finding, vv_error *err) {
    struct finding_list *l = findings;
    if (join_blobs(l, finding)) return 0;
    const struct loss loss = finding->loss ? *finding->loss : (struct loss){0};
    const vv_slice file = slice_of(finding->file, strlen(finding->file) + 1);
    const vv_slice message = slice_of(finding->message, strlen(finding->message) + 1);
    struct loss *const kept =
        arena_alloc(&l->space, sizeof loss + loss.first_row.len + loss.last_row.len +
                                   loss.blocks.len + file.len + message.len);
    if (!kept) return vv_fail_memory(err);
    uint8_t *space = (uint8_t *)(kept + 1);
    l->last_loss = kept;
    *kept = loss;
    kept->first_row = slice_copy_to(&space, loss.first_row);
    kept->last_row = slice_copy_to(&space, loss.last_row);
    kept->blocks = slice_copy_to(&space, loss.blocks);
    struct finding copy = {.loss = finding->loss ? kept : NULL};
    copy.file = (const char *)slice_copy_to(&space, file).ptr;
    copy.message = (const char *)slice_copy_to(&space, message).ptr;
    return VEC_PUSH(&l->items, copy) ? 0 : vv_fail_memory(err);
}

bool findings_have_file(const struct finding_list *l, const char *file) {
    for (size_t i = 0; i < l->items.len; i++)
        if (strcmp(l->items.at[i].file, file) == 0) return true;
    return false;
}

int findings_report(const struct finding_list *l, struct report *t, enum fsck_state state,
                    vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < l->items.len; i++)
        rc = report_store_finding(t, &l->items.at[i], state, err);
    return rc;
}
