#include "region/blob/pack_merge.h"

#include <stdlib.h>

/* Its object is NULL if it cannot be opened. */
struct source {
    struct object *object;
    struct extent records[PACK_MAX_RECORDS];
};

static int note_record(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    (void)err;
    if (frame->tag < PACK_MAX_RECORDS) ((struct source *)context)->records[frame->tag] = where;
    return 0;
}

static int open_source(struct env *env, uint64_t id, struct source *s, vv_error *err) {
    const int status = object_open_damaged(env, OBJECT_PACK, id, &s->object, err);
    if (status < 0) return status == -EBADMSG || status == -EPROTONOSUPPORT ? 0 : status;
    return object_walk(s->object, note_record, s, err);
}

static int gather_records(const struct source sources[2], struct object_draft *draft,
                          vv_error *err) {
    struct buf scratch = {0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < PACK_MAX_RECORDS; i++) {
        const struct source *const s = &sources[sources[0].records[i].size == 0];
        if (s->records[i].size == 0) continue;
        struct frame frame;
        status = object_read_frame(s->object, s->records[i], i, &scratch, &frame, err);
        if (status == 0) (void)object_draft_add(draft, &frame);
    }
    buf_free(&scratch);
    return status;
}

int pack_merge(struct env *env, struct env *donor, uint64_t id, record_filter *is_wanted,
               const void *context, vv_error *err) {
    struct source *const sources = calloc(2, sizeof *sources);
    if (!sources) return vv_fail_memory(err);
    struct object_draft draft = object_draft_begin(env, OBJECT_PACK, id);
    int status = open_source(env, id, &sources[0], err);
    if (status == 0 && donor) status = open_source(donor, id, &sources[1], err);
    for (uint32_t i = 0; i < PACK_MAX_RECORDS; i++)
        if (!is_wanted(context, i)) sources[1].records[i].size = 0;
    if (status == 0) status = gather_records(sources, &draft, err);
    object_close(sources[0].object);
    object_close(sources[1].object);
    free(sources);
    if (status == 0) status = pack_remove_index(env, id, err);
    if (status == 0) status = object_draft_save(env, &draft, err);
    buf_free(&draft.bytes);
    return status;
}
