#include "cluster/storage/parts.h"

#include <stdio.h>

#include "base/env/system.h"

#define WRITER "writer"
#define COUNT "parts"

struct metastore_key part_name(const char *file, uint32_t part) {
    struct metastore_key name = metastore_key_named("", file);
    if (part > 0) (void)snprintf(name.text, sizeof name.text, "%s%c%u", file, PART_MARK, part);
    return name;
}

/* As text, since an OSD compares attributes only up to a NUL. */
static void set_number(struct transaction *t, const char *attribute, uint64_t number) {
    const struct metastore_key text = metastore_key("", number);
    transaction_add(
        t, (struct step){STEP_SET_ATTRIBUTE, attribute, .value = slice_of_string(text.text)});
}

static struct transaction *begin_with(enum step_kind kind) {
    struct transaction *const t = transaction_new();
    transaction_add(t, (struct step){.kind = kind});
    return t;
}

struct transaction *parts_begin_write(uint64_t writer) {
    /* An object that was put there by other means has no writer, which compares as "". */
    const struct metastore_key text =
        writer ? metastore_key("", writer) : (struct metastore_key){""};
    struct transaction *const t = begin_with(STEP_REQUIRE_OBJECT);
    transaction_add(
        t, (struct step){STEP_REQUIRE_ATTRIBUTE, WRITER, .value = slice_of_string(text.text)});
    return t;
}

static int commit(struct pool *pool, struct transaction *t, const char *file, uint32_t part,
                  const char *verb, vv_error *err) {
    const int status = transaction_commit(t, pool->objects, part_name(file, part).text);
    if (status == -ECANCELED)
        return vv_fail(err, -ENOLCK, "%s %s: another process has taken it over", verb, file);
    return status < 0 ? object_store_fail(err, status, verb, file) : 0;
}

static int read_attribute(void *parts, const char *name, vv_slice value, vv_error *err) {
    (void)err;
    struct parts *const out = parts;
    struct metastore_key text = {""};
    (void)slice_copy_to(&(uint8_t *){(uint8_t *)text.text}, slice_head(value, sizeof text - 1));
    if (strcmp(name, WRITER) == 0) out->writer = metastore_id_of(text.text);
    if (strcmp(name, COUNT) == 0) out->count = (uint32_t)VV_MAX(metastore_id_of(text.text), 1);
    return 0;
}

static int stat_part(struct pool *pool, const char *file, uint32_t part, struct parts *out,
                     vv_error *err) {
    *out = (struct parts){.count = 1};
    return object_store_stat(pool->objects, part_name(file, part).text, &out->size, read_attribute,
                             out, err);
}

int parts_find(struct pool *pool, const char *file, struct parts *out, vv_error *err) {
    if (stat_part(pool, file, 0, out, err) < 0) return vv_error_code(err);
    if (out->count == 1) return 0;
    struct parts last;
    const int status = stat_part(pool, file, out->count - 1, &last, err);
    /* If the last part is missing, whoever reads that far finds the file cut short. */
    out->size = (out->count - 1) * PART_BYTES + (status == 0 ? last.size : 0);
    return status == -ENOENT ? 0 : status;
}

/* ---- Changing. Ceph cannot guard one object by another, so each change goes in three steps: read
 * the object's writer, see that the right to change it still holds, and make the change on
 * condition of that writer. Whoever takes the right away changes the writer afterwards. ---- */

/* The first two steps for a later part, whose right is that of being the first part's writer. The
 * later part may name another writer, if a crash has left it or a takeover was cut short. */
static int find_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                     struct parts *out, vv_error *err) {
    if (stat_part(pool, file, part, out, err) < 0) return vv_error_code(err);
    return commit(pool, parts_begin_write(writer), file, 0, "change", err);
}

static int remove_part(struct pool *pool, const char *file, uint32_t part, uint64_t writer,
                       vv_error *err) {
    struct transaction *t = parts_begin_write(writer);
    transaction_add(t, (struct step){.kind = STEP_REMOVE});
    const int status = commit(pool, t, file, part, "remove", err);
    return status == -ENOENT ? 0 : status;
}

/* Nothing can guard a creation, so one that turns out to have come too late is undone. Returns the
 * failure that `err` already has. */
static int undo_creation(struct pool *pool, const char *file, uint32_t part, uint64_t writer,
                         vv_error *err) {
    vv_error ignored; /* If it has another writer by now, it is that one's. */
    (void)remove_part(pool, file, part, writer, &ignored);
    return vv_error_code(err);
}

static struct transaction *begin_creation(uint64_t writer) {
    struct transaction *t = begin_with(STEP_CREATE);
    set_number(t, WRITER, writer);
    return t;
}

int parts_create(struct writer_id *writer, const char *file, struct parts *out, vv_error *err) {
    *out = (struct parts){.writer = env_system_new_id(), .count = 1};
    if (commit(writer->pool, begin_creation(out->writer), file, 0, "create", err) < 0)
        return vv_error_code(err);
    if (writer_id_confirm(writer, err) == 0) return 0;
    return undo_creation(writer->pool, file, 0, out->writer, err);
}

/* The part exists already. A crash has left it, unless this writer has been replaced and the part
 * is its successor's, in which case find_part fails. */
static int reuse_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                      vv_error *err) {
    struct parts left = {0};
    if (find_part(pool, file, writer, part, &left, err) < 0) return vv_error_code(err);
    struct transaction *t = parts_begin_write(left.writer);
    set_number(t, WRITER, writer);
    transaction_add(t, (struct step){STEP_TRUNCATE, .offset = 0});
    return commit(pool, t, file, part, "extend", err);
}

int parts_add(struct pool *pool, const char *file, uint64_t writer, uint32_t part, vv_error *err) {
    int status = commit(pool, begin_creation(writer), file, part, "create", err);
    const bool is_new = status == 0;
    if (status == -EEXIST) status = reuse_part(pool, file, writer, part, err);
    if (status < 0) return status;
    /* Count it before writing to it, or whoever fences this writer would miss the part. */
    struct transaction *t = parts_begin_write(writer);
    set_number(t, COUNT, part + 1);
    status = commit(pool, t, file, 0, "extend", err);
    const bool is_too_late = status == -ENOLCK || status == -ENOENT;
    return is_new && is_too_late ? undo_creation(pool, file, part, writer, err) : status;
}

/* It tries again if an earlier takeover, which may have one change under way, comes between. */
static int take_over_part(struct pool *pool, const char *file, uint64_t writer, uint32_t part,
                          vv_error *err) {
    int status = -ENOLCK;
    while (status == -ENOLCK) {
        struct parts old = {0};
        if (find_part(pool, file, writer, part, &old, err) < 0) return vv_error_code(err);
        struct transaction *t = parts_begin_write(old.writer);
        set_number(t, WRITER, writer);
        status = commit(pool, t, file, part, "take over", err);
    }
    return status;
}

/* `first` guards the change of the first part. */
static int take_over(struct pool *pool, const char *file, struct transaction *first,
                     struct parts *out, vv_error *err) {
    const uint64_t writer = env_system_new_id();
    set_number(first, WRITER, writer);
    if (commit(pool, first, file, 0, "take over", err) < 0 || parts_find(pool, file, out, err) < 0)
        return vv_error_code(err);
    const uint32_t count = out->count;
    for (uint32_t part = 1; part < count; part++)
        if (take_over_part(pool, file, writer, part, err) < 0) return vv_error_code(err);
    if (count > 1 && parts_find(pool, file, out, err) < 0) return vv_error_code(err);
    out->writer = writer; /* Not that of somebody who has taken it over since. */
    return 0;
}

int parts_take_over(struct pool *pool, const char *file, struct parts *out, vv_error *err) {
    return take_over(pool, file, begin_with(STEP_REQUIRE_OBJECT), out, err);
}

/* From the last part back, so that after a crash the first still counts any that are left. */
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
    struct transaction *t = parts_begin_write(out->writer);
    set_number(t, COUNT, last + 1);
    if (commit(pool, t, file, 0, "cut", err) < 0) return vv_error_code(err);
    t = parts_begin_write(out->writer);
    transaction_add(t, (struct step){STEP_TRUNCATE, .offset = size - last * PART_BYTES});
    *out = (struct parts){out->writer, last + 1, size};
    return commit(pool, t, file, last, "cut", err);
}

int parts_replace(struct writer_id *writer, const char *file, vv_slice content, bool is_derived,
                  vv_error *err) {
    struct parts old = {0};
    const int found = parts_find(writer->pool, file, &old, err);
    if ((found < 0 && found != -ENOENT) || writer_id_confirm(writer, err) < 0)
        return vv_error_code(err);
    const uint64_t file_writer = env_system_new_id();
    struct transaction *t = found < 0 ? begin_creation(file_writer) : parts_begin_write(old.writer);
    set_number(t, WRITER, file_writer);
    set_number(t, COUNT, 1);
    transaction_add(t, (struct step){STEP_REPLACE, .value = content});
    if (commit(writer->pool, t, file, 0, "replace", err) < 0) return vv_error_code(err);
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

/* ---- Listing ---- */

struct listing {
    struct pool *pool;
    env_visitor *visit;
    void *context;
};

static int visit_if_file(void *context, const char *name, uint64_t size, vv_error *err) {
    const struct listing *const l = context;
    /* The limit leaves room for the prefixes and suffixes that are added to a file's name. */
    if (strcmp(name, METASTORE_OBJECT) == 0 || strchr(name, PART_MARK) || strchr(name, '/') ||
        strlen(name) >= OBJECT_STORE_NAME_SIZE / 2)
        return 0;
    struct parts whole = {.size = size};
    const int status = size == PART_BYTES ? parts_find(l->pool, name, &whole, err) : 0;
    if (status < 0) return status == -ENOENT ? 0 : status;
    return l->visit(l->context, name, whole.size, err);
}

int parts_list(struct pool *pool, env_visitor *visit, void *context, vv_error *err) {
    return object_store_list(pool->objects, visit_if_file, &(struct listing){pool, visit, context},
                             err);
}
