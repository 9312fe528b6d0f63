#include "base/env/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

enum {
    WALK_WINDOW_BYTES = 1 << 20,
    MAX_KEPT_SCRATCH = 1 << 20,
};

static const struct {
    const char *magic;
    /* The whole name if there is only one of the kind, or else what follows the id. */
    const char *name;
    bool is_only;
} kinds[] = {
    [OBJECT_ROOT] = {"varve.st", "store", true},
    [OBJECT_LOG_LIST] = {"varve.ll", "logs", true},
    [OBJECT_RULES] = {"varve.rt", "retention", false},
    [OBJECT_ERASURES] = {"varve.er", "erasures", true},
    [OBJECT_LOSS_RECORDS] = {"varve.sc", "losses", true},
    [OBJECT_ORIGIN] = {"varve.or", "origin", true},
    [OBJECT_KEY] = {"varve.ky", "key", false},
    [OBJECT_LOG] = {"varve.lg", "log", false},
    [OBJECT_MANIFEST] = {"varve.mf", "region", false},
    [OBJECT_SORTED] = {"varve.sf", "cells", false},
    [OBJECT_PACK] = {"varve.pk", "pack", false},
    [OBJECT_PACK_INDEX] = {"varve.px", "index", false},
};

struct object {
    struct env_file *file;
    struct object_name name;
    struct frame_key key;
    uint64_t size;
    struct buf scratch; /* For appends. */
};

struct object_name object_name(enum object_kind kind, uint64_t id) {
    struct object_name name;
    if (kinds[kind].is_only)
        (void)snprintf(name.text, sizeof name.text, "%s", kinds[kind].name);
    else
        (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".%s", id, kinds[kind].name);
    return name;
}

bool object_parse_name(enum object_kind kind, const char *name, uint64_t *id) {
    *id = kinds[kind].is_only ? 0 : strtoull(name, NULL, 16);
    const struct object_name expected = object_name(kind, *id);
    return strcmp(name, expected.text) == 0;
}

uint64_t object_new_id(struct env *env) {
    uint64_t id = 0;
    while (id == 0) env->ops->random(env, &id, sizeof id);
    return id;
}

int object_compare_ids(const void *left, const void *right) {
    return VV_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static const struct env_ops *ops_of(const struct object *o) {
    return o->file->env->ops;
}

static struct header header_of(const struct env *env, enum object_kind kind, uint64_t id) {
    return (struct header){kinds[kind].magic, id, kind == OBJECT_KEY ? NULL : env->key,
                           kind == OBJECT_ROOT || kind == OBJECT_ERASURES ? FORMAT_NEWEST
                                                                          : FORMAT_ORIGINAL};
}

static struct frame_key put_new_header(struct env *env, enum object_kind kind, uint64_t id,
                                       uint32_t format, struct buf *out) {
    uint8_t salt[HEADER_SALT_BYTES];
    env->ops->random(env, salt, sizeof salt);
    struct header header = header_of(env, kind, id);
    header.format = format;
    return header_put(out, &header, salt);
}

static int append_scratch(struct object *o, vv_error *err) {
    int status = buf_check(&o->scratch, err);
    if (status == 0) status = ops_of(o)->append(o->file, buf_slice(&o->scratch), err);
    if (status == 0) o->size += o->scratch.len;
    if (o->scratch.capacity > MAX_KEPT_SCRATCH) buf_free(&o->scratch);
    buf_clear(&o->scratch);
    return status;
}

int object_create(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                  vv_error *err) {
    struct object *o = calloc(1, sizeof *o);
    if (!o) return vv_fail_memory(err);
    o->name = object_name(kind, id);
    o->key = put_new_header(env, kind, id, FORMAT_ORIGINAL, &o->scratch);
    if (env->ops->create(env, o->name.text, &o->file, err) == 0 && append_scratch(o, err) == 0) {
        *out = o;
        return 0;
    }
    const bool created = o->file != NULL;
    object_close(o);
    if (created) object_remove(env, kind, id);
    return vv_error_code(err);
}

static int open_any(struct env *env, enum object_kind kind, uint64_t id, bool repairs,
                    struct object **out, vv_error *err) {
    struct object *o = calloc(1, sizeof *o);
    if (!o) return vv_fail_memory(err);
    o->name = object_name(kind, id);
    const struct header wanted = header_of(env, kind, id);
    uint8_t header[HEADER_BYTES];
    int status = env->ops->open(env, o->name.text, &o->file, &o->size, err);
    const size_t len = (size_t)VV_MIN(o->size, sizeof header);
    if (status == 0) status = env->ops->read(o->file, 0, header, len, err);
    if (status == 0 && repairs && len == sizeof header) header_repair(header);
    if (status == 0 && header_check(slice_of(header, len), &wanted, &o->key, err) < 0)
        status = vv_wrap(err, "file %s", o->name.text);
    if (status < 0) {
        object_close(o);
        return status;
    }
    *out = o;
    return 0;
}

static int fail_required(vv_error *err) {
    if (err->code == -ENOENT || err->code == -EMEDIUMTYPE) err->code = -EBADMSG;
    return vv_error_code(err);
}

int object_open(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                vv_error *err) {
    if (open_any(env, kind, id, false, out, err) == 0) return 0;
    /* These are opened only after the root and the manifests have been found in our format. */
    if (err->code == -EPROTONOSUPPORT && (kind == OBJECT_SORTED || kind == OBJECT_PACK)) {
        err->code = -EBADMSG;
        vv_error_prefix(err, "damaged header, or a stray file");
    }
    return fail_required(err);
}

int object_open_damaged(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                        vv_error *err) {
    return open_any(env, kind, id, true, out, err) < 0 ? fail_required(err) : 0;
}

void object_close(struct object *o) {
    if (!o) return;
    if (o->file) ops_of(o)->close(o->file);
    buf_free(&o->scratch);
    cipher_key_wipe(&o->key.cipher_key);
    free(o);
}

int object_try_remove(struct env *env, enum object_kind kind, uint64_t id, vv_error *err) {
    const struct object_name name = object_name(kind, id);
    return env->ops->remove(env, name.text, err);
}

void object_remove(struct env *env, enum object_kind kind, uint64_t id) {
    vv_error err;
    if (object_try_remove(env, kind, id, &err) < 0) vv_log(VV_LOG_WARNING, "%s", err.msg);
}

int object_append(struct object *o, const struct frame *frame, struct extent *where,
                  vv_error *err) {
    frame_put(&o->scratch, &o->key, o->size, frame);
    const struct extent extent = {o->size, (uint32_t)o->scratch.len};
    if (append_scratch(o, err) < 0) return vv_error_code(err);
    if (where) *where = extent;
    return 0;
}

void object_pad(struct object *o, uint64_t bytes) {
    if (ops_of(o)->pad) ops_of(o)->pad(o->file, bytes);
}

int object_sync(struct object *o, vv_error *err) {
    return ops_of(o)->sync(o->file, err);
}

uint64_t object_size(const struct object *o) {
    return o->size;
}

uint64_t object_fingerprint(const struct object *o) {
    return o->key.seed;
}

uint64_t object_fingerprint_of(struct env *env, enum object_kind kind, uint64_t id) {
    struct object *o = NULL;
    vv_error ignored;
    const uint64_t fingerprint =
        object_open(env, kind, id, &o, &ignored) < 0 ? 0 : object_fingerprint(o);
    object_close(o);
    return fingerprint;
}

static int read_bytes(struct object *o, uint64_t offset, size_t len, struct buf *out,
                      vv_error *err) {
    buf_clear(out);
    uint8_t *const space = buf_extend(out, len);
    return space ? ops_of(o)->read(o->file, offset, space, len, err) : vv_fail_memory(err);
}

int object_read_frame(struct object *o, struct extent where, uint32_t tag, struct buf *scratch,
                      struct frame *out, vv_error *err) {
    if (read_bytes(o, where.offset, where.size, scratch, err) < 0) return vv_error_code(err);
    if (frame_check(&o->key, where.offset, scratch->ptr, scratch->len, out) && out->tag == tag)
        return 0;
    return vv_fail(err, -EBADMSG, "%s: bad checksum at byte %" PRIu64, o->name.text, where.offset);
}

int object_read(struct object *o, struct extent where, uint32_t tag, struct buf *out,
                vv_error *err) {
    struct buf scratch = {0};
    struct frame frame;
    int status = object_read_frame(o, where, tag, &scratch, &frame, err);
    if (status == 0) {
        buf_clear(out);
        uint8_t *const space = buf_extend(out, frame.payload.raw_size);
        status = space ? codec_unpack(&frame.payload, space, err) : vv_fail_memory(err);
    }
    buf_free(&scratch);
    return status;
}

struct window {
    uint64_t offset;
    struct buf bytes;
};

/* Points *out at `len` bytes of the object. Successive offsets must not go back. */
static int peek(struct object *o, struct window *w, uint64_t offset, size_t len, uint8_t **out,
                vv_error *err) {
    if (offset + len > w->offset + w->bytes.len) {
        const size_t wanted = (size_t)VV_MIN(VV_MAX(len, WALK_WINDOW_BYTES), o->size - offset);
        w->offset = offset;
        if (read_bytes(o, offset, wanted, &w->bytes, err) < 0) return vv_error_code(err);
    }
    *out = w->bytes.ptr + (offset - w->offset);
    return 0;
}

/* Returns 1 if a sound frame starts at where->offset, and fills in the rest. */
static int probe(struct object *o, struct window *w, struct extent *where, struct frame *frame,
                 vv_error *err) {
    uint8_t *bytes = NULL;
    if (peek(o, w, where->offset, FRAME_HEAD_BYTES, &bytes, err) < 0) return vv_error_code(err);
    where->size = frame_size(&o->key, where->offset, bytes);
    if (where->size == 0 || where->size > o->size - where->offset) return 0;
    if (peek(o, w, where->offset, where->size, &bytes, err) < 0) return vv_error_code(err);
    return frame_check(&o->key, where->offset, bytes, where->size, frame);
}

int object_walk(struct object *o, frame_visitor *visit, void *context, vv_error *err) {
    return object_walk_from(o, HEADER_BYTES, visit, context, err);
}

int object_walk_damaged(struct env *env, enum object_kind kind, uint64_t id, frame_visitor *visit,
                        void *context, vv_error *err) {
    struct object *o = NULL;
    int status = object_open_damaged(env, kind, id, &o, err);
    if (status == 0) status = object_walk(o, visit, context, err);
    object_close(o);
    return status;
}

int object_walk_from(struct object *o, uint64_t offset, frame_visitor *visit, void *context,
                     vv_error *err) {
    struct window window = {0};
    struct extent where = {.offset = offset};
    int status = 0;
    while (status == 0 && where.offset + FRAME_OVERHEAD <= o->size) {
        struct frame frame;
        const int found = probe(o, &window, &where, &frame, err);
        status = found > 0 ? visit(context, &frame, where, err) : found;
        where.offset += found > 0 ? where.size : 1;
    }
    buf_free(&window.bytes);
    return status;
}

static struct object_builder begin_object(struct env *env, enum object_kind kind, uint64_t id,
                                          uint32_t format) {
    struct object_builder d = {.name = object_name(kind, id)};
    d.key = put_new_header(env, kind, id, format, &d.bytes);
    return d;
}

struct object_builder object_builder_begin(struct env *env, enum object_kind kind, uint64_t id) {
    return begin_object(env, kind, id, FORMAT_ORIGINAL);
}

struct extent object_builder_add(struct object_builder *d, const struct frame *frame) {
    const size_t offset = d->bytes.len;
    frame_put(&d->bytes, &d->key, offset, frame);
    return (struct extent){offset, (uint32_t)(d->bytes.len - offset)};
}

int object_builder_save(struct env *env, const struct object_builder *d, vv_error *err) {
    if (buf_check(&d->bytes, err) < 0) return vv_error_code(err);
    return env->ops->replace(env, d->name.text, buf_slice(&d->bytes), err);
}

int object_save(struct env *env, enum object_kind kind, uint64_t id, const struct buf *content,
                vv_error *err) {
    return object_save_in_format(env, kind, id, FORMAT_ORIGINAL, content, err);
}

int object_save_in_format(struct env *env, enum object_kind kind, uint64_t id, uint32_t format,
                          const struct buf *content, vv_error *err) {
    if (buf_check(content, err) < 0) return vv_error_code(err);
    struct object_builder d = begin_object(env, kind, id, format);
    (void)object_builder_add(&d, &(struct frame){0, packed_as_is(buf_slice(content))});
    const int status = object_builder_save(env, &d, err);
    buf_free(&d.bytes);
    return status;
}

int object_load(struct env *env, enum object_kind kind, uint64_t id, struct buf *content,
                vv_error *err) {
    struct object *o = NULL;
    if (open_any(env, kind, id, false, &o, err) < 0) return vv_error_code(err);
    const struct extent rest = {HEADER_BYTES, (uint32_t)(o->size - HEADER_BYTES)};
    const int status = object_read(o, rest, 0, content, err);
    object_close(o);
    return status;
}

int object_load_required(struct env *env, enum object_kind kind, uint64_t id, struct buf *content,
                         vv_error *err) {
    return object_load(env, kind, id, content, err) < 0 ? fail_required(err) : 0;
}

struct listing {
    enum object_kind kind;
    object_visitor *visit;
    void *context;
};

static int visit_if_kind(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *listing = context;
    uint64_t id = 0;
    if (!object_parse_name(listing->kind, name, &id)) return 0;
    return listing->visit(listing->context, id, size, err);
}

int object_list(struct env *env, enum object_kind kind, object_visitor *visit, void *context,
                vv_error *err) {
    struct listing listing = {kind, visit, context};
    return env->ops->list(env, visit_if_kind, &listing, err);
}

static int add_id(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)size;
    return VEC_PUSH((object_ids *)context, id) ? 0 : vv_fail_memory(err);
}

int object_list_ids(struct env *env, enum object_kind kind, object_ids *out, vv_error *err) {
    const int status = object_list(env, kind, add_id, out, err);
    VEC_SORT(out, object_compare_ids);
    return status;
}

bool object_ids_have(void *ids, uint64_t id) {
    const object_ids *list = ids;
    return list->len > 0 && bsearch(&id, list->at, list->len, sizeof id, object_compare_ids);
}

struct sweep {
    struct env *env;
    enum object_kind kind;
    object_filter *is_wanted;
    void *context;
};

static int remove_unless_wanted(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)size, (void)err;
    const struct sweep *sweep = context;
    if (!sweep->is_wanted(sweep->context, id)) object_remove(sweep->env, sweep->kind, id);
    return 0;
}

int object_sweep(struct env *env, enum object_kind kind, object_filter *is_wanted, void *context,
                 vv_error *err) {
    /* A killed process may have replaced a list but not synced it. Were the old one to come back
     * after a power cut, it would name what is removed here. */
    if (env->ops->sync_names(env, err) < 0) return vv_error_code(err);
    struct sweep sweep = {env, kind, is_wanted, context};
    return object_list(env, kind, remove_unless_wanted, &sweep, err);
}

/* ---- Copying bytes as they are, within an env or between two ---- */

#define PIECE_BYTES VV_MIB

static int copy_bytes(struct env_file *from, uint64_t start, uint64_t size, struct env_file *to,
                      vv_error *err) {
    uint8_t *const piece = malloc(PIECE_BYTES);
    int status = piece ? 0 : vv_fail_memory(err);
    for (uint64_t done = start; status == 0 && done < size; done += PIECE_BYTES) {
        const size_t len = (size_t)VV_MIN(size - done, PIECE_BYTES);
        status = from->env->ops->read(from, done, piece, len, err);
        if (status == 0) status = to->env->ops->append(to, slice_of(piece, len), err);
    }
    free(piece);
    return status < 0 ? status : to->env->ops->sync(to, err);
}

int env_copy(struct env *from, const char *from_name, struct env *to, const char *to_name,
             vv_error *err) {
    struct env_file *original = NULL;
    struct env_file *copy = NULL;
    uint64_t size = 0;
    if (from->ops->open(from, from_name, &original, &size, err) < 0) return vv_error_code(err);
    int status = to->ops->create(to, to_name, &copy, err);
    if (status == 0) {
        status = copy_bytes(original, 0, size, copy, err);
        to->ops->close(copy);
        vv_error ignored;
        if (status < 0) (void)to->ops->remove(to, to_name, &ignored);
    }
    from->ops->close(original);
    return status;
}

int env_copy_more(struct env *from, struct env *to, const char *name, uint64_t had, uint64_t size,
                  vv_error *err) {
    struct env_file *original = NULL;
    struct env_file *copy = NULL;
    uint64_t whole_size = 0;
    if (from->ops->open(from, name, &original, &whole_size, err) < 0) return vv_error_code(err);
    int status = had ? to->ops->resume(to, name, had, &copy, err) : to->ops->remove(to, name, err);
    if (status == 0 && !had) status = to->ops->create(to, name, &copy, err);
    if (status == 0) {
        status = copy_bytes(original, had, size, copy, err);
        to->ops->close(copy);
    }
    from->ops->close(original);
    return status;
}
