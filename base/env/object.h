/* Everything that a store keeps is an object: a named sequence of frames, in an env. */
#pragma once

#include "base/env/env.h"
#include "base/frame.h"
#include "base/vec.h"

enum object_kind {
    OBJECT_ROOT,         /* There is one, with id 0. */
    OBJECT_LOG_LIST,     /* Likewise. */
    OBJECT_ERASURES,     /* Likewise, while there are any. */
    OBJECT_LOSS_RECORDS, /* Likewise. */
    OBJECT_ORIGIN,       /* Likewise, in a replica. */
    OBJECT_RULES,
    OBJECT_KEY,
    OBJECT_LOG,
    OBJECT_MANIFEST,
    OBJECT_SORTED,
    OBJECT_PACK,
    OBJECT_PACK_INDEX,
};

struct object_name {
    char text[32];
};

struct object_name object_name(enum object_kind kind, uint64_t id);

/* Returns whether it is the name of an object of this kind. */
bool object_parse_name(enum object_kind kind, const char *name, uint64_t *id);

/* An id that is not 0 and, being random, was never used and needs no coordination. */
uint64_t object_new_id(struct env *env);

/* For qsort and bsearch. */
int object_compare_ids(const void *left, const void *right);

/* Where a frame lies, its overhead included. */
struct extent {
    uint64_t offset;
    uint32_t size;
};

/* One thread at a time appends; any number may read and sync meanwhile. Borrows its env. */
struct object;

/* Neither the object nor its name is durable yet. */
int object_create(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                  vv_error *err);

/* For reading. An object that should exist is damaged when it does not, or is something else, so
 * both are -EBADMSG. */
int object_open(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                vv_error *err);
/* The same, but it sees through one wrong byte in the header. */
int object_open_damaged(struct env *env, enum object_kind kind, uint64_t id, struct object **out,
                        vv_error *err);
void object_close(struct object *o); /* Accepts NULL. */

/* A missing object is no error. The removal is not durable yet. */
int object_try_remove(struct env *env, enum object_kind kind, uint64_t id, vv_error *err);
/* The same, but it only logs a failure: for where an object that is left over costs only space. */
void object_remove(struct env *env, enum object_kind kind, uint64_t id);

/* Never append again after a failure. `where` may be NULL. */
int object_append(struct object *o, const struct frame *frame, struct extent *where, vv_error *err);
/* As env_ops.pad. A walk takes the zeros for a torn tail. */
void object_pad(struct object *o, uint64_t bytes);

int object_sync(struct object *o, vv_error *err);

/* As of opening, or of the last append that succeeded. For the appending thread. */
uint64_t object_size(const struct object *o);

/* A hash of its header's random salt, which differs between any two objects that were written
 * separately, whatever their names. */
uint64_t object_fingerprint(const struct object *o);
/* The same of one that is not open, or 0 if it cannot be read. */
uint64_t object_fingerprint_of(struct env *env, enum object_kind kind, uint64_t id);

/* Reads and checks a frame without unpacking it. *out borrows from `scratch`. */
int object_read_frame(struct object *o, struct extent where, uint32_t tag, struct buf *scratch,
                      struct frame *out, vv_error *err);

/* Replaces the content of *out by the frame's unpacked payload. */
int object_read(struct object *o, struct extent where, uint32_t tag, struct buf *out,
                vv_error *err);

/* Visits every sound frame in order, stepping over whatever else lies between them; so a gap in the
 * offsets is damage or a torn write. A non-zero result ends the walk and is returned. */
typedef int frame_visitor(void *context, const struct frame *frame, struct extent where,
                          vv_error *err);
int object_walk(struct object *o, frame_visitor *visit, void *context, vv_error *err);
/* Opens an object as object_open_damaged does, walks it, and closes it. */
int object_walk_damaged(struct env *env, enum object_kind kind, uint64_t id, frame_visitor *visit,
                        void *context, vv_error *err);
int object_walk_from(struct object *o, uint64_t offset, frame_visitor *visit, void *context,
                     vv_error *err);

/* A whole object, made in memory. Saving replaces the stored one as env_ops.replace describes. */
struct object_builder {
    struct object_name name;
    struct frame_key key;
    struct buf bytes; /* The caller frees it. */
};

struct object_builder object_builder_begin(struct env *env, enum object_kind kind, uint64_t id);
struct extent object_builder_add(struct object_builder *d, const struct frame *frame);
int object_builder_save(struct env *env, const struct object_builder *d, vv_error *err);

/* A small object of one frame, replaced as env_ops.replace describes. */
int object_save(struct env *env, enum object_kind kind, uint64_t id, const struct buf *content,
                vv_error *err);
int object_save_in_format(struct env *env, enum object_kind kind, uint64_t id, uint32_t format,
                          const struct buf *content, vv_error *err);

/* -ENOENT if it is missing, and -EMEDIUMTYPE if it is something else. */
int object_load(struct env *env, enum object_kind kind, uint64_t id, struct buf *content,
                vv_error *err);

/* The same, but it takes both for damage, as object_open does. */
int object_load_required(struct env *env, enum object_kind kind, uint64_t id, struct buf *content,
                         vv_error *err);

/* Visits the objects of one kind, in no order. Stops as env_ops.list does. */
typedef int object_visitor(void *context, uint64_t id, uint64_t size, vv_error *err);
int object_list(struct env *env, enum object_kind kind, object_visitor *visit, void *context,
                vv_error *err);

typedef VEC(uint64_t) object_ids;

/* Fills an empty list, in order. */
int object_list_ids(struct env *env, enum object_kind kind, object_ids *out, vv_error *err);

/* Whether a list that is in order has the id. It is an object_filter. */
bool object_ids_have(void *ids, uint64_t id);

/* Removes the objects of one kind that are not wanted. */
typedef bool object_filter(void *context, uint64_t id);
int object_sweep(struct env *env, enum object_kind kind, object_filter *is_wanted, void *context,
                 vv_error *err);

/* ---- Copying bytes as they are, within an env or between two ---- */

/* `to_name` must be free. The copy's bytes are durable, but not its name; after a failure there is
 * none. -ENOENT if the original is missing. */
int env_copy(struct env *from, const char *from_name, struct env *to, const char *to_name,
             vv_error *err);

/* Gives `to` the first `size` bytes of an object, of which it has `had` already, or nothing if that
 * is 0. They are durable, but a new name is not. */
int env_copy_more(struct env *from, struct env *to, const char *name, uint64_t had, uint64_t size,
                  vv_error *err);
