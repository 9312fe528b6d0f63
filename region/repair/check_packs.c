/* Reads and checks every record of every pack. */
#include "region/repair/check.h"

#include "base/cancel.h"

static int compare_blobs(const void *left, const void *right) {
    const struct varve_blob *a = left;
    const struct varve_blob *b = right;
    return a->pack != b->pack ? VV_ORDER(a->pack, b->pack) : VV_ORDER(a->record, b->record);
}

struct pack_check {
    struct pack_survey *survey;
    struct buf unpacked;
    vv_error flaw; /* The first in the pack at hand. Its code is 0 until there is one. */
};

static int check_records(void *context, const struct pack *p, vv_error *err) {
    struct pack_check *c = context;
    for (uint32_t i = 0, count = p->count; i < count; i++) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        const struct extent where = {p->records[i].offset, p->records[i].size};
        const int status = where.size ? object_read(p->object, where, i, &c->unpacked, err) : 0;
        if (status == 0) continue;
        if (!is_bad_file(status)) return status;
        if (!c->flaw.code) c->flaw = *err;
        if (!VEC_PUSH(&c->survey->unreadable, ((struct varve_blob){.pack = p->id, .record = i})))
            return vv_fail_memory(err);
    }
    return 0;
}

/* Returns whether it opens from the disk. The store's handle would outlast its header or its
 * name. */
static int open_afresh(struct pack_survey *s, uint64_t id, vv_error *err) {
    if (object_ids_have(&s->opened, id)) return 1;
    struct object *o = NULL;
    const int status = object_open(s->env, OBJECT_PACK, id, &o, err);
    object_close(o);
    if (status < 0) return is_bad_file(status) ? 0 : status;
    if (!VEC_PUSH(&s->opened, id)) return vv_fail_memory(err);
    if (s->opened.len > 1 && s->opened.at[s->opened.len - 2] > id)
        VEC_SORT(&s->opened, object_compare_ids);
    return 1;
}

static int check_pack(struct pack_check *c, uint64_t id, const struct reporter *reporter,
                      vv_error *err) {
    struct pack_survey *const s = c->survey;
    c->flaw.code = 0;
    /* A power cut can tear a new pack's header. It is damage only if a cell refers to it. */
    int status = open_afresh(s, id, err);
    if (status > 0) status = packs_use(s->packs, id, check_records, c, err);
    if (status < 0 && !is_bad_file(status)) return status;
    if (status < 0) c->flaw = *err;
    const struct object_name name = object_name(OBJECT_PACK, id);
    if (c->flaw.code && report(reporter, name.text, c->flaw.msg, NULL, err) < 0)
        return vv_error_code(err);
    return check_object(s->env, OBJECT_PACK_INDEX, id, true, reporter, err);
}

int pack_survey_take(struct pack_survey *s, const struct reporter *reporter, vv_error *err) {
    object_ids ids = {0};
    struct pack_check c = {.survey = s};
    int status = packs_list(s->packs, &ids, err);
    for (size_t i = 0; status == 0 && i < ids.len; i++)
        status = check_pack(&c, ids.at[i], reporter, err);
    buf_free(&c.unpacked);
    VEC_FREE(&ids);
    return status;
}

void pack_survey_free(struct pack_survey *s) {
    VEC_FREE(&s->opened);
    VEC_FREE(&s->unreadable);
}

int pack_survey_has(struct pack_survey *s, const struct varve_blob *blob, vv_error *err) {
    int has = open_afresh(s, blob->pack, err);
    if (has > 0) has = packs_has(s->packs, blob, err);
    if (has <= 0 || s->unreadable.len == 0) return has == -EIO ? 0 : has;
    return !bsearch(blob, s->unreadable.at, s->unreadable.len, sizeof *blob, compare_blobs);
}
