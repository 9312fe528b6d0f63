#include "fs/tables/resolved_path.h"

#include "fs/tables/keys.h"
#include "fs/views/time_text.h"

/* Returns `rc`. */
static int let_go_if_failed(struct resolved_path *s, int rc) {
    if (rc >= 0) return rc;
    path_release(s->path);
    s->path = NULL;
    return rc;
}

int resolved_path_of_node(struct tables *t, uint64_t id, struct resolved_path *out) {
    out->path = path_find(&t->paths, id);
    const int rc = out->path ? location_of(t, out->path, &out->at) : -ENOENT;
    return let_go_if_failed(out, rc == -ENOENT ? -ESTALE : rc);
}

int resolved_path_table_level(const struct table_location *table) {
    if (table->origin.time == VARVE_PRESENT) return LEVEL_TABLE;
    const int64_t kept = location_kept_time(table);
    if (kept == table->origin.time) return LEVEL_TABLE;
    return kept != 0 && varve_table_schema_at(table->table, kept) ? LEVEL_TABLE_LINK : -ENOENT;
}

/* Each of these returns the level of a name, and appends its key. */

static int read_table(const struct table_location *dir, const char *name, struct buf *key) {
    buf_put(key, slice_of_string(name));
    struct table_location table = *dir;
    const int rc = location_descend(&table, LEVEL_TABLE, slice_of_string(name));
    return rc < 0 ? rc : resolved_path_table_level(&table);
}

static int read_time(const struct table_location *dir, const char *name, struct buf *key) {
    struct varve *const db = dir->tables->db;
    struct parsed_time parsed;
    vv_error err;
    if (time_parse(name, VARVE_FOREVER, &parsed, &err) <= 0 || parsed.kind != TIME_ABSOLUTE)
        return -EINVAL;
    const int64_t time =
        time_is_canonical(name, parsed.ns) ? parsed.ns : varve_time_of_system(db, parsed.ns);
    if (varve_fix_past(db, time, &err) < 0)
        return err.code == -ERANGE ? -ENOENT : location_fault(dir, &err);
    buf_put_u64(key, (uint64_t)time);
    struct table_location then = *dir;
    then.origin.time = time;
    const int level = resolved_path_table_level(&then);
    if (level < 0) return level;
    return level == LEVEL_TABLE ? LEVEL_TIME : LEVEL_TIME_LINK;
}

static int read_version(const struct table_location *dir, const char *name, struct buf *key) {
    struct put_id put_id;
    uint8_t space[PUT_ID_KEY_SIZE];
    if (!version_from_name(name, location_family(dir)->version_unit, &put_id)) return -EINVAL;
    buf_put(key, put_id_key(put_id, space));
    return LEVEL_VERSION;
}

static int read_reserved(const struct table_location *dir, const char *name) {
    if (dir->level != LEVEL_TABLE && dir->level != LEVEL_TIME) return -EINVAL;
    if (strcmp(name, PREFIX_NAME) == 0) return LEVEL_PREFIXES;
    if (strcmp(name, RANGE_NAME) == 0) return LEVEL_RANGES;
    return strcmp(name, TIMES_NAME) == 0 && location_is_present(dir) ? LEVEL_TIMES : -EINVAL;
}

static int has_key(const struct table_location *dir, struct caller caller, vv_slice key) {
    struct table_location child = *dir;
    if (location_descend(&child, location_child_level(dir), key) < 0) return 0;
    return keys_exist(&child, NULL, location_visibility(dir, caller, R_OK));
}

/* The name %23tag stands for the key #tag. But if there is a key %23tag and no #tag, the user
 * probably meant the former, and would create the latter. So such a name is refused. The name that
 * a listing gives a key is always accepted. */
static int check_escapes(const struct table_location *dir, struct caller caller, const char *name,
                         vv_slice key) {
    if (!strchr(name, '%')) return 0;
    char listed[FS_MAX_NAME + 1];
    key_to_name(key, listed);
    if (strcmp(name, listed) == 0) return 0;
    int rc = has_key(dir, caller, slice_of_string(name));
    if (rc > 0 && (rc = has_key(dir, caller, key)) == 0) return -EINVAL;
    return VV_MIN(rc, 0);
}

static int read_key(const struct resolved_path *dir, struct caller caller, const char *name,
                    struct buf *key) {
    const enum level level = location_child_level(&dir->at);
    struct cache_key digest;
    int rc = key_from_name(name, key, &digest);
    if (rc == NAME_SHORTENED) {
        struct table_location searched = dir->at; /* The bounds of a scan are rows too. */
        if (level < LEVEL_ROW) searched.level = LEVEL_TABLE;
        rc = long_keys_find(&searched, dir->path, location_visibility(&dir->at, caller, R_OK),
                            digest, key);
    } else if (rc == NAME_WHOLE && level >= LEVEL_ROW) {
        rc = check_escapes(&dir->at, caller, name, buf_slice(key));
    }
    return rc < 0 ? rc : (int)level;
}

static int read_name(const struct resolved_path *dir, struct caller caller, const char *name,
                     struct buf *key) {
    switch (location_child_level(&dir->at)) {
    case LEVEL_TABLE:
        return read_table(&dir->at, name, key);
    case LEVEL_TIME:
        return read_time(&dir->at, name, key);
    case LEVEL_ROW:
        return name[0] == '.' ? read_reserved(&dir->at, name) : read_key(dir, caller, name, key);
    case LEVEL_FAMILY:
        buf_put(key, slice_of_string(name));
        return LEVEL_FAMILY;
    case LEVEL_VERSION:
        return read_version(&dir->at, name, key);
    default:
        return read_key(dir, caller, name, key);
    }
}

static int find_child(const struct resolved_path *dir, struct caller caller, const char *name,
                      struct resolved_path *out) {
    if (level_type(dir->at.level) != S_IFDIR) return -ENOTDIR;
    if (strlen(name) > FS_MAX_NAME) return -ENAMETOOLONG;
    int rc = location_check(&dir->at, caller, F_OK);
    if (rc < 0) return rc;
    struct buf key = {0};
    rc = read_name(dir, caller, name, &key);
    if (rc >= 0 && !key.failed)
        out->path =
            path_add(&dir->at.tables->paths, dir->path, name, (enum level)rc, buf_slice(&key));
    /* A hash collision is too unlikely to be worth resolving, but must not mix up two paths. */
    if (out->path &&
        (out->path->parent != dir->path || !slice_equal(out->path->key, buf_slice(&key))))
        rc = -EOVERFLOW;
    buf_free(&key);
    if (rc < 0 || !out->path) return rc < 0 ? rc : -ENOMEM;
    out->at = dir->at;
    return location_descend(&out->at, out->path->level, out->path->key);
}

int resolved_path_of_name(struct tables *t, struct caller caller, struct fs_name name,
                          struct resolved_path *out) {
    struct resolved_path dir;
    out->path = NULL;
    int rc = resolved_path_of_node(t, name.dir, &dir);
    if (rc == 0) rc = find_child(&dir, caller, name.name, out);
    path_release(dir.path);
    return let_go_if_failed(out, rc);
}

int resolved_path_to_change(struct tables *t, struct caller caller, struct fs_name name,
                            enum level level, struct resolved_path *out) {
    struct resolved_path dir;
    out->path = NULL;
    int rc = resolved_path_of_node(t, name.dir, &dir);
    if (rc == 0) rc = location_check(&dir.at, caller, W_OK);
    if (rc == 0 && location_child_level(&dir.at) != level) rc = -EPERM;
    if (rc == 0) {
        rc = find_child(&dir, caller, name.name, out);
        if (rc == -ENOENT) rc = level == LEVEL_FAMILY ? -EPERM : -EINVAL;
    }
    if (rc == 0) rc = out->at.level == level ? location_check(&out->at, caller, W_OK) : -EPERM;
    path_release(dir.path);
    return let_go_if_failed(out, rc);
}

void resolved_path_keep_parents(const struct resolved_path *cell, bool is_kept) {
    cell->path->parent->is_kept = is_kept;
    cell->path->parent->parent->is_kept = is_kept;
}
