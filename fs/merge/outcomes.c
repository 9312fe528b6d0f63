#include "fs/merge/outcomes.h"

#include "fs/undo/merge_item.h"

enum flag {
    IS_IGNORED = 1 << 0,
    IS_WAIVED = 1 << 1,
};

static void put_link(struct buf *record, const struct rows *rows, const struct branch_link *link) {
    const uint64_t id = link->version.attr.id;
    buf_put_u64(record, id);
    buf_put_u64(record, id ? link_ref_of(rows, id, link->name).name_hash : 0);
}

static struct link_ref take_link(struct cursor *record) {
    const uint64_t id = cursor_u64(record);
    return (struct link_ref){id, cursor_u64(record)};
}

int outcomes_add(struct sorter *outcomes, const struct rows *branch, const struct pairing *pairing,
                 const struct merge_decision *decision, vv_error *err) {
    const struct branch_change *const change = &pairing->change;
    const uint64_t base = change->base.version.attr.id;
    const uint64_t now = change->now.version.attr.id;
    const bool is_same_link = base == now && same_name(change->base.name, change->now.name);
    if (!(base | now) || (!decision && is_same_link)) return 0;
    struct buf *const record = sorter_new_record(outcomes);
    put_link(record, branch, &change->now);
    put_link(record, branch, &change->base);
    buf_put_varint(record, change->base_number);
    buf_put_varint(record, decision ? decision->serial : 0);
    buf_put_varint(record, pairing->key);
    buf_put_u8(record, (change->is_ignored ? IS_IGNORED : 0) |
                           (pairing->resolutions & RESOLVE_KEEP ? IS_WAIVED : 0));
    place_put(record, pairing->their_name);
    place_put(record, decision ? decision->place : pairing->their_name);
    return sorter_add(outcomes, err);
}

struct recording {
    struct merge_records *records;
    const struct rows *parent;
    const struct merge *merge;
    enum plan_fate fate;
    struct moment after;
};

/* Gives an id of 0 if no file is there. A program may have been quick to move it. */
static int find_file(const struct recording *r, struct fs_name place, struct link_ref *out,
                     vv_error *err) {
    struct fs_attr file;
    place.dir = place.dir ? merge_directory_id(r->merge, place.dir) : 0;
    const int found = history_look_up(r->parent, place, r->after.time, &file, err);
    if (found < 0) return found;
    *out = link_ref_of(r->parent, found && !S_ISDIR(file.mode) ? file.id : 0, place);
    return 0;
}

static int record_outcome(void *context, vv_slice record, vv_error *err) {
    const struct recording *const r = context;
    struct cursor c = cursor_over(record);
    struct pending_change change = {.to = take_link(&c)};
    change.from = take_link(&c);
    change.base = (uint32_t)cursor_varint(&c);
    const uint64_t serial = cursor_varint(&c);
    const bool is_left = r->fate == PLAN_NOT_APPLIED ? !merge_is_done(r->merge, serial)
                                                     : merge_leaves_out(r->merge, serial);
    const uint64_t key = cursor_varint(&c);
    const uint8_t flags = cursor_u8(&c);
    const struct fs_name present = place_take(&c);
    const struct fs_name decided = place_take(&c);

    struct link_ref counterpart = {key ? merge_directory_id(r->merge, key) : 0, 0};
    /* A directory that a conflict in it has saved is to go once that is settled. */
    const bool is_spared =
        !change.to.id && present.dir && counterpart.id && r->fate != PLAN_APPLIED;
    if (flags & IS_IGNORED || ((is_left || is_spared) && !(flags & IS_WAIVED)))
        return merge_records_put_pending(r->records, &change, err);
    if (!change.to.id) return 0;
    if (!key && find_file(r, is_left && present.dir ? present : decided, &counterpart, err) < 0)
        return vv_error_code(err);
    return counterpart.id ? merge_records_put_counterpart(r->records, change.to, counterpart, err)
                          : 0;
}

int outcomes_record(struct sorter *outcomes, const struct counterparts *c,
                    const struct merge *merge, enum plan_fate fate, vv_error *err) {
    struct recording r = {branch_changes_records(c->changes), c->parent, merge, fate, {0}};
    int rc = moment_pin(c->parent, VARVE_PRESENT, &r.after, err);
    if (rc == 0) rc = sorter_drain(outcomes, record_outcome, &r, err);
    moment_unpin(&r.after);
    return rc;
}
