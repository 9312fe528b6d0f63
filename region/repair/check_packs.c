/* Reads and checks every record of every pack. */
#include "region/repair/check.h"

#include "base/cancel.h"
#include "region/blob/delta_chain.h"

struct pack_check {
    struct pack_survey *survey;
    struct buf unpacked;
    vv_error flaw; /* The first in the pack at hand. Its code is 0 until there is one. */
};

/* A delta's bases are left to pack_survey_has, since they matter only if a cell refers to it. */
static int check_record(const struct pack *p, uint32_t i, struct buf *scratch, vv_error *err) {
    if (p->records[i].level == 0)
        return object_read(p->object, (struct extent){p->records[i].offset, p->records[i].size}, i,
                           scratch, err);
    const struct varve_blob blob = pack_blob(p, i);
    struct packed payload;
    struct delta delta = {0};
    int status = pack_read(p, &blob, scratch, &payload, err);
    if (status == 0) status = delta_unpack(&payload, &delta, err);
    delta_free(&delta);
    return status;
}

static int check_records(void *context, const struct pack *p, vv_error *err) {
    struct pack_check *c = context;
    for (uint32_t i = 0, count = p->count; i < count; i++) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        const int status = pack_has(p, i) ? check_record(p, i, &c->unpacked, err) : 0;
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

static int was_found_sound(void *survey, const struct varve_blob *blob, vv_error *err) {
    struct pack_survey *const s = survey;
    const int opens = open_afresh(s, blob->pack, err);
    if (opens <= 0 || s->unreadable.len == 0) return opens;
    return !bsearch(blob, s->unreadable.at, s->unreadable.len, sizeof *blob, blob_compare);
}

int pack_survey_has(struct pack_survey *s, const struct varve_blob *blob, vv_error *err) {
    const int has = chain_is_complete(s->packs, blob, was_found_sound, s, err);
    return has == -EIO ? 0 : has;
}
