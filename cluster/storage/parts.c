#include "cluster/storage/parts.h"

#include <stdio.h>

#include "base/env/system.h"

#define WRITER "writer"
#define COUNT "parts"

enum {
    STATS_AT_ONCE = 64
};

struct metastore_key part_name(const char *file, uint32_t part) {
    struct metastore_key name = metastore_key_named("", file);
    if (part > 0) (void)snprintf(name.text, sizeof name.text, "%s%c%u", file, PART_MARK, part);
    return name;
}

/* As text, since an OSD compares attributes only up to a NUL. */
static void set_number(rados_write_op_t op, const char *attribute, uint64_t number) {
    const struct metastore_key text = metastore_key("", number);
    rados.write_op_setxattr(op, attribute, text.text, strlen(text.text));
}

static rados_write_op_t begin_unguarded(void) {
    rados_write_op_t op = rados.create_write_op();
    rados.write_op_assert_exists(op);
    return op;
}

rados_write_op_t parts_begin_write(uint64_t writer) {
    /* An object that was put there by other means has no writer, which an OSD compares as "". */
    const struct metastore_key text =
        writer ? metastore_key("", writer) : (struct metastore_key){""};
    rados_write_op_t op = begin_unguarded();
    rados.write_op_cmpxattr(op, WRITER, LIBRADOS_CMPXATTR_OP_EQ, text.text, strlen(text.text));
    return op;
}

static int operate(struct pool *pool, rados_write_op_t op, const char *file, uint32_t part,
                   const char *verb, vv_error *err) {
    const int status =
        rados.write_op_operate(op, pool_io(pool), part_name(file, part).text, NULL, 0);
    rados.release_write_op(op);
    if (status == -ECANCELED)
        return vv_fail(err, -ENOLCK, "%s %s: another process has taken it over", verb, file);
    return status < 0 ? librados_fail(err, status, verb, file) : 0;
}

static void read_attributes(rados_xattrs_iter_t attributes, struct parts *out) {
    const char *name = NULL;
    const char *value = NULL;
    size_t len = 0;
    while (rados.getxattrs_next(attributes, &name, &value, &len) == 0 && name) {
        struct metastore_key text;
        (void)snprintf(text.text, sizeof text.text, "%.*s", (int)len, value ? value : "");
        if (strcmp(name, WRITER) == 0) out->writer = metastore_id_of(text.text);
        if (strcmp(name, COUNT) == 0) out->count = (uint32_t)VV_MAX(metastore_id_of(text.text), 1);
    }
}

int parts_find(struct pool *pool, const char *file, struct parts *out, vv_error *err) {
    struct parts found = {.count = 1};
    rados_xattrs_iter_t attributes = NULL;
    rados_read_op_t op = rados.create_read_op();
    rados.read_op_stat(op, &found.size, NULL, NULL);
    rados.read_op_getxattrs(op, &attributes, NULL);
    int status = rados.read_op_operate(op, pool_io(pool), file, 0);
    rados.release_read_op(op);
    if (status >= 0) read_attributes(attributes, &found);
    rados.getxattrs_end(attributes);
    if (status >= 0 && found.count > 1) {
        uint64_t last_size = 0;
        status = rados.stat(pool_io(pool), part_name(file, found.count - 1).text, &last_size, NULL);
        if (status == -ENOENT) status = 0; /* Whoever reads that far finds it cut short. */
        found.size = (found.count - 1) * PART_BYTES + last_size;
    }
    if (status < 0) return librados_fail(err, status, "open", file);
    *out = found;
    return 0;
}

/* ---- Changing. Ceph cannot guard one object by another, so each change goes in three steps: read
 * the object's writer, see that the right to change it still holds, and make the change on
 * condition of that writer. Whoever takes the right away changes the writer afterwards. ---- */

/* The first two steps for a later part, by the writer of the first. The part may have another, if a
 * crash has left it or a takeover was cut short. */
static int find_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                     struct parts *out, vv_error *err) {
    if (parts_find(pool, part_name(file, part).text, out, err) < 0) return vv_error_code(err);
    return operate(pool, parts_begin_write(writer), file, 0, "change", err);
}

static int remove_part(struct pool *pool, const char *file, uint32_t part, uint64_t writer,
                       vv_error *err) {
    rados_write_op_t op = parts_begin_write(writer);
    rados.write_op_remove(op);
    const int status = operate(pool, op, file, part, "remove", err);
    return status == -ENOENT ? 0 : status;
}

/* Nothing can guard a creation, so one that turns out to have come too late is undone. Returns as
 * `err`. */
static int undo_creation(struct pool *pool, const char *file, uint32_t part, uint64_t writer,
                         vv_error *err) {
    vv_error ignored; /* If it has another writer by now, it is that one's. */
    (void)remove_part(pool, file, part, writer, &ignored);
    return vv_error_code(err);
}

static rados_write_op_t begin_creation(uint64_t writer) {
    rados_write_op_t op = rados.create_write_op();
    rados.write_op_create(op, LIBRADOS_CREATE_EXCLUSIVE, NULL);
    set_number(op, WRITER, writer);
    return op;
}

int parts_create(struct writer_id *writer, const char *file, struct parts *out, vv_error *err) {
    *out = (struct parts){.writer = env_system_new_id(), .count = 1};
    if (operate(writer->pool, begin_creation(out->writer), file, 0, "create", err) < 0)
        return vv_error_code(err);
    if (writer_id_confirm(writer, err) == 0) return 0;
    return undo_creation(writer->pool, file, 0, out->writer, err);
}

/* One that a crash has left, unless this writer has been replaced and the part is its successor's.
 */
static int reuse_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                      vv_error *err) {
    struct parts left = {0};
    if (find_part(pool, file, writer, part, &left, err) < 0) return vv_error_code(err);
    rados_write_op_t op = parts_begin_write(left.writer);
    set_number(op, WRITER, writer);
    rados.write_op_truncate(op, 0);
    return operate(pool, op, file, part, "extend", err);
}

int parts_add(struct pool *pool, const char *file, uint64_t writer, uint32_t part, vv_error *err) {
    int status = operate(pool, begin_creation(writer), file, part, "create", err);
    const bool is_new = status == 0;
    if (status == -EEXIST) status = reuse_part(pool, file, writer, part, err);
    if (status < 0) return status;
    /* Before it is written to, or a writer that is being fenced could go on in a part unseen. */
    rados_write_op_t op = parts_begin_write(writer);
    set_number(op, COUNT, part + 1);
    status = operate(pool, op, file, 0, "extend", err);
    const bool is_too_late = status == -ENOLCK || status == -ENOENT;
    return is_new && is_too_late ? undo_creation(pool, file, part, writer, err) : status;
}

/* An earlier takeover may still have one change under way. */
static int take_over_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                          vv_error *err) {
    int status = -ENOLCK;
    while (status == -ENOLCK) {
        struct parts old = {0};
        if (find_part(pool, file, writer, part, &old, err) < 0) return vv_error_code(err);
        rados_write_op_t op = parts_begin_write(old.writer);
        set_number(op, WRITER, writer);
        status = operate(pool, op, file, part, "take over", err);
    }
    return status;
}

/* `first` guards the change of the first part. */
static int take_over(struct pool *pool, const char *file, rados_write_op_t first, struct parts *out,
                     vv_error *err) {
    const uint64_t writer = env_system_new_id();
    set_number(first, WRITER, writer);
    if (operate(pool, first, file, 0, "take over", err) < 0 || parts_find(pool, file, out, err) < 0)
        return vv_error_code(err);
    const uint32_t count = out->count;
    for (uint32_t part = 1; part < count; part++)
        if (take_over_part(pool, file, writer, part, err) < 0) return vv_error_code(err);
    if (count > 1 && parts_find(pool, file, out, err) < 0) return vv_error_code(err);
    out->writer = writer; /* Not that of somebody who has taken it over since. */
    return 0;
}

int parts_take_over(struct pool *pool, const char *file, struct parts *out, vv_error *err) {
    return take_over(pool, file, begin_unguarded(), out, err);
}

/* For the file's writer. From the last back, so that the first still tells of any that are left. */
static int remove_parts(struct pool *pool, const char *file, uint64_t writer, uint32_t first,
                        uint32_t end, vv_error *err) {
    while (end > first) {
        struct parts last = {0};
        const int found = find_part(pool, file, writer, --end, &last, err);
        if (found == -ENOENT) continue;
        if (found < 0 || remove_part(pool, file, end, last.writer, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int parts_resume(struct writer_id *writer, const char *file, uint64_t size, struct parts *out,
                 vv_error *err) {
    struct pool *const pool = writer->pool;
    const uint32_t last = size > 0 ? (uint32_t)((size - 1) / PART_BYTES) : 0;
    if (parts_find(pool, file, out, err) < 0 || writer_id_confirm(writer, err) < 0 ||
        take_over(pool, file, parts_begin_write(out->writer), out, err) < 0 ||
        remove_parts(pool, file, out->writer, last + 1, out->count, err) < 0)
        return vv_error_code(err);
    rados_write_op_t op = parts_begin_write(out->writer);
    set_number(op, COUNT, last + 1);
    if (operate(pool, op, file, 0, "cut", err) < 0) return vv_error_code(err);
    op = parts_begin_write(out->writer);
    rados.write_op_truncate(op, size - last * PART_BYTES);
    *out = (struct parts){out->writer, last + 1, size};
    return operate(pool, op, file, last, "cut", err);
}

int parts_replace(struct writer_id *writer, const char *file, vv_slice content, bool is_derived,
                  vv_error *err) {
    struct parts old = {0};
    const int found = parts_find(writer->pool, file, &old, err);
    if ((found < 0 && found != -ENOENT) || writer_id_confirm(writer, err) < 0)
        return vv_error_code(err);
    const uint64_t file_writer = env_system_new_id();
    rados_write_op_t op = found < 0 ? begin_creation(file_writer) : parts_begin_write(old.writer);
    set_number(op, WRITER, file_writer);
    set_number(op, COUNT, 1);
    rados.write_op_write_full(op, (const char *)content.ptr, content.len);
    if (operate(writer->pool, op, file, 0, "replace", err) < 0) return vv_error_code(err);
    if (found < 0 && is_derived && writer_id_confirm(writer, err) < 0)
        return undo_creation(writer->pool, file, 0, file_writer, err);
    return remove_parts(writer->pool, file, file_writer, 1, old.count, err);
}

int parts_remove(struct writer_id *writer, const char *file, vv_error *err) {
    struct parts old = {0};
    const int found = parts_find(writer->pool, file, &old, err);
    if (found < 0) return found == -ENOENT ? 0 : found;
    if (writer_id_confirm(writer, err) < 0 ||
        remove_parts(writer->pool, file, old.writer, 1, old.count, err) < 0)
        return vv_error_code(err);
    return remove_part(writer->pool, file, 0, old.writer, err);
}

/* ---- Listing. It gives no sizes, so those are asked for many at a time. ---- */

struct sizing {
    struct metastore_key name;
    uint64_t size;
    rados_completion_t arrival;
};

struct listing {
    struct pool *pool;
    env_visitor *visit;
    void *context;
    struct sizing asked[STATS_AT_ONCE];
    size_t count;
};

static int ask_size(struct listing *l, const char *name, vv_error *err) {
    struct sizing *const s = &l->asked[l->count];
    s->name = metastore_key_named("", name);
    int status = rados.aio_create_completion2(NULL, NULL, &s->arrival);
    if (status < 0) return librados_fail(err, status, "measure", name);
    status = rados.aio_stat(pool_io(l->pool), name, s->arrival, &s->size, NULL);
    if (status < 0) {
        rados.aio_release(s->arrival);
        return librados_fail(err, status, "measure", name);
    }
    l->count++;
    return 0;
}

static int pass_sized(const struct listing *l, const struct sizing *s, int outcome, vv_error *err) {
    struct parts whole = {.size = s->size};
    if (outcome < 0)
        outcome = librados_fail(err, outcome, "measure", s->name.text);
    else if (s->size == PART_BYTES)
        outcome = parts_find(l->pool, s->name.text, &whole, err);
    if (outcome < 0) return outcome == -ENOENT ? 0 : outcome;
    return l->visit(l->context, s->name.text, whole.size, err);
}

/* Waits for all that were asked, also if `status` says that the listing has ended. */
static int pass_asked(struct listing *l, int status, vv_error *err) {
    for (size_t i = 0; i < l->count; i++) {
        rados.aio_wait_for_complete(l->asked[i].arrival);
        const int outcome = rados.aio_get_return_value(l->asked[i].arrival);
        rados.aio_release(l->asked[i].arrival);
        if (status == 0) status = pass_sized(l, &l->asked[i], outcome, err);
    }
    l->count = 0;
    return status;
}

static bool is_file(const char *name) {
    return strcmp(name, METASTORE_OBJECT) != 0 && !strchr(name, PART_MARK) &&
           strlen(name) < sizeof(struct metastore_key) / 2;
}

int parts_list(struct pool *pool, env_visitor *visit, void *context, vv_error *err) {
    rados_list_ctx_t objects = NULL;
    int found = rados.nobjects_list_open(pool_io(pool), &objects);
    if (found < 0) return librados_fail(err, found, "list", "the store");
    struct listing l = {.pool = pool, .visit = visit, .context = context};
    const char *name = NULL;
    int status = 0;
    while (status == 0 && (found = rados.nobjects_list_next(objects, &name, NULL, NULL)) == 0) {
        if (is_file(name)) status = ask_size(&l, name, err);
        if (l.count == STATS_AT_ONCE) status = pass_asked(&l, status, err);
    }
    if (found < 0 && found != -ENOENT) status = librados_fail(err, found, "list", "the store");
    rados.nobjects_list_close(objects);
    return pass_asked(&l, status, err);
}
