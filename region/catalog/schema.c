#include "region/catalog/schema.h"

#include <stdlib.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

#define SYSTEM_PREFIX "varve."

enum {
    MAX_MODE = 0666,
    DEFAULT_BLOCK_BYTES = 16 << 10,
    MAX_BLOCK_BYTES = 1 << 20,
};

static int check_name(const char *name, const char *what, vv_error *err) {
    const size_t len = name ? strlen(name) : 0;
    if (len == 0) return vv_fail(err, -EINVAL, "a %s needs a name", what);
    if (len > VARVE_MAX_NAME)
        return vv_fail(err, -ENAMETOOLONG, "a %s's name has at most %d bytes", what,
                       VARVE_MAX_NAME);
    if (strspn(name, NAME_CHARACTERS) < len || name[0] == '.')
        return vv_fail(err, -EINVAL,
                       "bad %s name '%s': use letters, digits, '_', '-' and, but not first, '.'",
                       what, name);
    return 0;
}

static int check_settings(const struct varve_family *family, vv_error *err) {
    if (family->versions > VARVE_MAX_VERSIONS && family->versions != VARVE_ALL_VERSIONS)
        return vv_fail(err, -EINVAL, "keep at most %d versions, or all", VARVE_MAX_VERSIONS);
    if (family->ttl_ns < 0) return vv_fail(err, -EINVAL, "a ttl cannot be negative");
    if ((unsigned)family->version_unit > VARVE_UNIT_NS)
        return vv_fail(err, -EINVAL, "unknown version unit");
    if ((unsigned)family->bloom > VARVE_BLOOM_COLUMN)
        return vv_fail(err, -EINVAL, "unknown kind of Bloom filter");
    if (family->block_bytes > MAX_BLOCK_BYTES)
        return vv_fail(err, -EINVAL, "a block has at most 1 MiB");
    if (family->access.mode & ~(uint32_t)MAX_MODE)
        return vv_fail(err, -EINVAL, "a mode has only the bits for reading and writing, 0666");
    return 0;
}

/* `count` if there is none. */
static size_t index_of(const struct varve_family *families, size_t count, const char *name) {
    size_t i = 0;
    while (i < count && strcmp(families[i].name, name) != 0) i++;
    return i;
}

static int check_families(const struct varve_family *families, size_t count, vv_error *err) {
    if (count == 0 || count > VARVE_MAX_FAMILIES)
        return vv_fail(err, -EINVAL, "a table has 1 to %d families", VARVE_MAX_FAMILIES);
    for (size_t i = 0; i < count; i++) {
        const struct varve_family *family = &families[i];
        if (check_name(family->name, "family", err) < 0) return vv_error_code(err);
        if (check_settings(family, err) < 0) return vv_wrap(err, "family '%s'", family->name);
        if (index_of(families, i, family->name) < i)
            return vv_fail(err, -EINVAL, "family '%s' is declared twice", family->name);
    }
    return 0;
}

static int check(const struct varve_schema *schema, vv_error *err) {
    if (check_name(schema->name, "table", err) < 0 ||
        check_families(schema->families, schema->family_count, err) < 0)
        return vv_error_code(err);
    for (uint32_t i = 0; i < schema->family_count; i++)
        if (!schema->families[i].is_dropped) return 0;
    return vv_fail(err, -EINVAL, "a table needs a family; drop the table instead");
}

struct name {
    char text[VARVE_MAX_NAME + 1];
};

struct owned_schema {
    struct varve_schema schema;
    struct varve_family families[VARVE_MAX_FAMILIES];
    struct name names[]; /* The table's, then each family's. */
};

static struct owned_schema *allocate(uint32_t family_count) {
    struct owned_schema *s = calloc(1, sizeof *s + (family_count + 1) * sizeof(struct name));
    if (!s) return NULL;
    s->schema = (struct varve_schema){s->names[0].text, s->families, family_count, false};
    return s;
}

static const char *keep_name(struct name *space, vv_slice name) {
    if (name.len > 0 && name.len <= VARVE_MAX_NAME) memcpy(space->text, name.ptr, name.len);
    return space->text;
}

int schema_new(const struct varve_schema *wanted, struct varve_schema **out, vv_error *err) {
    if (check(wanted, err) < 0) return vv_error_code(err);
    struct owned_schema *s = allocate(wanted->family_count);
    if (!s) return vv_fail_memory(err);
    (void)keep_name(&s->names[0], slice_of_string(wanted->name));
    s->schema.no_history = wanted->no_history;
    for (uint32_t i = 0; i < wanted->family_count; i++) {
        struct varve_family *family = &s->families[i];
        *family = wanted->families[i];
        family->name = keep_name(&s->names[i + 1], slice_of_string(family->name));
        if (family->versions == 0) family->versions = 1;
        if (family->block_bytes == 0) family->block_bytes = DEFAULT_BLOCK_BYTES;
        if (!family->access.is_set) family->access = (struct varve_access){0};
    }
    *out = &s->schema;
    return 0;
}

static int alter_family(struct varve_schema *altered, struct varve_family *families,
                        const struct varve_family *change, uint64_t *dropped, vv_error *err) {
    if (change->is_dropped) {
        uint32_t found = 0;
        if (schema_find_family(altered, change->name, &found, err) < 0) return vv_error_code(err);
        families[found].is_dropped = true;
        *dropped |= UINT64_C(1) << found;
        return 0;
    }
    const size_t i = index_of(families, altered->family_count, change->name);
    if (i == VARVE_MAX_FAMILIES)
        return vv_fail(err, -EINVAL, "a table has at most %d families, dropped ones included",
                       VARVE_MAX_FAMILIES);
    if (i == altered->family_count)
        altered->family_count++;
    else if (!families[i].is_dropped && families[i].version_unit != change->version_unit)
        return vv_fail(err, -EINVAL, "the version unit of family '%s' cannot change", change->name);
    families[i] = *change;
    return 0;
}

int schema_alter(const struct varve_schema *old, const struct varve_family *changes, size_t count,
                 struct varve_schema **out, uint64_t *dropped, vv_error *err) {
    if (check_families(changes, count, err) < 0) return vv_error_code(err);
    struct varve_family families[VARVE_MAX_FAMILIES];
    memcpy(families, old->families, old->family_count * sizeof families[0]);
    struct varve_schema altered = {old->name, families, old->family_count, old->no_history};
    for (size_t i = 0; i < count; i++)
        if (alter_family(&altered, families, &changes[i], dropped, err) < 0)
            return vv_error_code(err);
    return schema_new(&altered, out, err);
}

void schema_put(struct buf *out, const struct varve_schema *schema) {
    buf_put_varint(out, schema->family_count);
    buf_put_sized(out, slice_of_string(schema->name));
    buf_put_varint(out, schema->no_history);
    for (uint32_t i = 0; i < schema->family_count; i++) {
        const struct varve_family *family = &schema->families[i];
        buf_put_sized(out, slice_of_string(family->name));
        buf_put_varint(out, family->versions);
        buf_put_signed(out, family->ttl_ns);
        buf_put_varint(out, family->version_unit);
        buf_put_varint(out, family->bloom);
        buf_put_varint(out, family->block_bytes);
        buf_put_varint(out, family->uncompressed);
        buf_put_varint(out, family->in_memory);
        buf_put_varint(out, family->is_dropped);
        buf_put_varint(out, family->access.is_set);
        buf_put_varint(out, family->access.owner);
        buf_put_varint(out, family->access.group);
        buf_put_varint(out, family->access.mode);
    }
}

int schema_get(struct cursor *c, struct varve_schema **out, vv_error *err) {
    struct owned_schema *s = allocate(cursor_bounded(c, VARVE_MAX_FAMILIES));
    if (!s) return vv_fail_memory(err);
    (void)keep_name(&s->names[0], cursor_sized(c));
    s->schema.no_history = cursor_bounded(c, true);
    for (uint32_t i = 0; i < s->schema.family_count; i++) {
        struct varve_family *family = &s->families[i];
        family->name = keep_name(&s->names[i + 1], cursor_sized(c));
        family->versions = cursor_bounded(c, UINT32_MAX);
        family->ttl_ns = cursor_signed(c);
        family->version_unit = (enum varve_unit)cursor_bounded(c, VARVE_UNIT_NS);
        family->bloom = (enum varve_bloom)cursor_bounded(c, VARVE_BLOOM_COLUMN);
        family->block_bytes = cursor_bounded(c, MAX_BLOCK_BYTES);
        family->uncompressed = cursor_bounded(c, true);
        family->in_memory = cursor_bounded(c, true);
        family->is_dropped = cursor_bounded(c, true);
        family->access.is_set = cursor_bounded(c, true);
        family->access.owner = cursor_bounded(c, UINT32_MAX);
        family->access.group = cursor_bounded(c, UINT32_MAX);
        family->access.mode = cursor_bounded(c, MAX_MODE);
    }
    const int status = c->bad ? -EINVAL : schema_new(&s->schema, out, err);
    free(s);
    return status == 0 || status == -ENOMEM ? status : vv_fail(err, -EBADMSG, "malformed schema");
}

bool schema_is_system(const struct varve_schema *schema) {
    return strncmp(schema->name, SYSTEM_PREFIX, strlen(SYSTEM_PREFIX)) == 0;
}

static int fail_for_family(const struct varve_schema *schema, const char *name, vv_error *err) {
    return vv_fail(err, -ENOENT, "table '%s' has no family '%s'", schema->name, name);
}

int schema_find_family(const struct varve_schema *schema, const char *name, uint32_t *out,
                       vv_error *err) {
    const size_t i = index_of(schema->families, schema->family_count, name);
    if (i == schema->family_count || schema->families[i].is_dropped)
        return fail_for_family(schema, name, err);
    *out = (uint32_t)i;
    return 0;
}

int schema_check_writable(const struct varve_schema *schema, uint32_t family, vv_error *err) {
    if (schema_check_family(schema, family, err) < 0) return vv_error_code(err);
    const struct varve_family *const found = &schema->families[family];
    return found->is_dropped ? fail_for_family(schema, found->name, err) : 0;
}

int schema_check_family(const struct varve_schema *schema, uint32_t family, vv_error *err) {
    if (family < schema->family_count) return 0;
    return vv_fail(err, -EINVAL, "table '%s' has no family number %u", schema->name, family);
}

int schema_check_key(vv_slice key, const char *what, vv_error *err) {
    if (key.len <= VARVE_MAX_KEY) return 0;
    return vv_fail(err, -E2BIG, "a %s of %zu bytes is over the limit of 32 KiB", what, key.len);
}
