#include "fs/tables/table_location.h"

#include "base/endian.h"
#include "fs/core/rows.h"
#include "table/cell_owner.h"

#define SYSTEM_PREFIX "varve."

enum {
    READ_BITS = S_IRUSR | S_IRGRP | S_IROTH,
    WRITE_BITS = S_IWUSR | S_IWGRP | S_IWOTH,
};

/* ---- Finding ---- */

/* By name, since in a cluster the filesystem has a handle of its own. */
static bool is_filesystem(const struct table_location *at) {
    const struct varve_table *const fs_table = fs_rows(at->tables->access.fs)->table;
    return at->table &&
           strcmp(varve_table_schema(at->table)->name, varve_table_schema(fs_table)->name) == 0;
}

static int enter_table(struct table_location *at, const char *name) {
    vv_error err;
    const int rc = varve_table_find_at(at->tables->db, name, at->origin.time, &at->table, &err);
    if (rc < 0) return rc == -ENOENT ? rc : location_fault(at, &err);
    at->schema = varve_table_schema_at(at->table, at->origin.time);
    if (!at->schema || (at->schema->no_history && !location_is_present(at))) return -ENOENT;
    return strncmp(name, SYSTEM_PREFIX, strlen(SYSTEM_PREFIX)) != 0 || is_filesystem(at) ? 0
                                                                                         : -ENOENT;
}

static int enter_time(struct table_location *at, int64_t time) {
    at->origin.time = at->as_of = time;
    at->schema = varve_table_schema_at(at->table, time);
    return at->schema && !at->schema->no_history ? 0 : -ENOENT;
}

static bool takes_row(const struct table_location *at, vv_slice row) {
    return row.len > 0 && slice_starts_with(row, at->prefix) &&
           slice_compare(row, at->from_row) >= 0 && slice_before_end(row, at->to_row);
}

int location_descend(struct table_location *at, enum level level, vv_slice key) {
    const char *const name = (const char *)key.ptr;
    vv_error ignored;
    at->level = level;
    switch (level) {
    case LEVEL_TABLE:
    case LEVEL_TABLE_LINK:
        return enter_table(at, name);
    case LEVEL_TIME_LINK:
    case LEVEL_TIME:
        return enter_time(at, (int64_t)load_u64(key.ptr));
    case LEVEL_PREFIX:
        at->prefix = key;
        return 0;
    case LEVEL_FROM:
        at->from_row = key;
        return 0;
    case LEVEL_TO:
        at->to_row = key;
        return 0;
    case LEVEL_ROW:
        at->column.row = key;
        return takes_row(at, key) ? 0 : -ENOENT;
    case LEVEL_FAMILY:
        return varve_family_find(at->schema, name, &at->column.family, &ignored) < 0 ? -ENOENT : 0;
    case LEVEL_CELL:
    case LEVEL_COLUMN:
        at->column.qualifier = key;
        return 0;
    case LEVEL_VERSION:
        at->put_id = put_id_of_key(key);
        return 0;
    default:
        return 0;
    }
}

int location_of(struct tables *t, const struct table_path *path, struct table_location *out) {
    *out = (struct table_location){.tables = t, .origin = path->origin, .as_of = path->origin.time};
    const int rc = path->parent ? location_of(t, path->parent, out) : 0;
    return rc < 0 ? rc : location_descend(out, path->level, path->key);
}

enum level location_child_level(const struct table_location *at) {
    switch (at->level) {
    case LEVEL_TABLES:
        return LEVEL_TABLE;
    case LEVEL_TIMES:
        return LEVEL_TIME;
    case LEVEL_PREFIXES:
        return LEVEL_PREFIX;
    case LEVEL_RANGES:
        return LEVEL_FROM;
    case LEVEL_FROM:
        return LEVEL_TO;
    case LEVEL_ROW:
        return LEVEL_FAMILY;
    case LEVEL_FAMILY:
        return location_is_history(at) ? LEVEL_COLUMN : LEVEL_CELL;
    case LEVEL_COLUMN:
        return LEVEL_VERSION;
    default:
        return LEVEL_ROW;
    }
}

/* ---- Time ---- */

int64_t location_kept_time(const struct table_location *at) {
    return varve_readable_before(at->tables->db, at->table, at->origin.time);
}

/* The present is pinned at the clock's time. At the last commit's, cells would be seen that a ttl
 * has hidden since. Commits and thinning may overtake that time, and then it tries again. */
int location_pin(struct table_location *at, struct varve_pin **out) {
    struct varve *const db = at->tables->db;
    vv_error err;
    for (;;) {
        int64_t time = at->origin.time;
        if (at->level == LEVEL_VERSION)
            time = varve_readable_after(db, at->table, at->put_id.committed);
        else if (time == VARVE_PRESENT)
            time = varve_now(db);
        const int rc = varve_pin(db, at->table, time, out, &err);
        if (rc == 0) at->as_of = time;
        if (rc != -ERANGE || at->origin.time != VARVE_PRESENT || time >= varve_last_commit(db) ||
            at->level == LEVEL_VERSION)
            return rc < 0 ? location_fault(at, &err) : 0;
    }
}

/* ---- Scanning ---- */

int location_scan(const struct table_location *at, const struct varve_query *query,
                  struct varve_scan **out) {
    (void)TEMP_FAILURE_RETRY(sem_wait(&at->tables->scans));
    vv_error err;
    if (varve_scan_open(at->table, query, out, &err) == 0) return 0;
    sem_post(&at->tables->scans);
    return location_fault(at, &err);
}

void location_end_scan(const struct table_location *at, struct varve_scan *scan) {
    if (!scan) return;
    varve_scan_close(scan);
    sem_post(&at->tables->scans);
}

static bool is_dropped(const struct table_location *at) {
    if (!at->table) return false;
    const struct varve_schema *const now = varve_table_schema_at(at->table, VARVE_PRESENT);
    return !now || (at->level >= LEVEL_FAMILY && now->families[at->column.family].is_dropped);
}

int location_fault(const struct table_location *at, vv_error *err) {
    if (err->code == -ERANGE || (err->code == -ENOENT && is_dropped(at))) return -ESTALE;
    vv_error_prefix(err, TABLES_NAME "/%s", at->schema ? at->schema->name : "");
    return fs_fault(at->tables->access.fs, fs_live(FS_ROOT_ID), err);
}

/* ---- Access ---- */

static bool is_writable(const struct table_location *at) {
    return location_is_present(at) && !is_filesystem(at);
}

static struct fs_attr family_attr(const struct table_location *at,
                                  const struct varve_family *family) {
    struct fs_attr attr = node_synthetic_attr(S_IRUSR | S_IWUSR, at->tables->created);
    if (at->tables->access.is_shared && family->access.is_set) {
        attr.mode = family->access.mode;
        attr.uid = family->access.owner;
        attr.gid = family->access.group;
    }
    return attr;
}

static bool family_permits(const struct table_location *at, const struct varve_family *family,
                           struct caller caller, int rights) {
    const struct fs_attr attr = family_attr(at, family);
    return access_is_unlimited(&at->tables->access, caller) ||
           access_mode_permits(caller, &attr, rights);
}

/* The present schema, or a dropped table's last. */
static const struct varve_schema *latest_schema(const struct varve_table *table) {
    /* Only the first of these asks a cluster what has changed. */
    const struct varve_schema *const now = varve_table_schema_at(table, VARVE_PRESENT);
    return now ? now : varve_table_schema(table);
}

/* Before a clone was made, its cells were an ancestor's, under that table's schema. */
static const struct varve_schema *schema_of_put(struct varve_table *table, int64_t committed) {
    return varve_table_schema_at(cell_owner(table, committed), committed);
}

static bool has_same_access(const struct varve_family *a, const struct varve_family *b) {
    return a->access.is_set == b->access.is_set && a->access.owner == b->access.owner &&
           a->access.group == b->access.group && a->access.mode == b->access.mode;
}

/* A clone shows its parent's past. So while its family has the settings that it inherited, it is
 * closed to those whom the parent's has been closed to since. */
static bool ancestors_permit(const struct table_location *at, const struct varve_family *family,
                             uint32_t index, struct caller caller, int rights) {
    int64_t forked = 0;
    for (struct varve_table *t = at->table; varve_table_origin(t, &t, &forked);) {
        const struct varve_schema *const inherited = schema_of_put(t, forked);
        if (!inherited) return false;
        if (index >= inherited->family_count ||
            !has_same_access(family, &inherited->families[index]))
            return true;
        family = &latest_schema(t)->families[index];
        if (!family_permits(at, family, caller, rights)) return false;
    }
    return true;
}

/* As with files, the past is open to those whom it was open to then, and still is. */
static bool permits(const struct table_location *at, uint32_t index, struct caller caller,
                    int rights) {
    if (rights == F_OK) return permits(at, index, caller, R_OK) || permits(at, index, caller, W_OK);
    const struct varve_family *const then = &at->schema->families[index];
    if (then->is_dropped || !family_permits(at, then, caller, rights)) return false;
    if (access_is_unlimited(&at->tables->access, caller)) return true;
    const struct varve_family *const now = &latest_schema(at->table)->families[index];
    return family_permits(at, now, caller, rights) &&
           ancestors_permit(at, now, index, caller, rights);
}

static uint64_t permitted_families(const struct table_location *at, struct caller caller,
                                   int rights) {
    uint64_t families = 0;
    for (uint32_t i = 0; i < at->schema->family_count; i++)
        if (permits(at, i, caller, rights)) families |= UINT64_C(1) << i;
    return families;
}

struct visibility location_visibility(const struct table_location *at, struct caller caller,
                                      int rights) {
    return (struct visibility){.caller = caller,
                               .families = at->schema ? permitted_families(at, caller, rights) : 0};
}

bool visibility_includes(struct visibility *s, const struct table_location *at, uint32_t family,
                         int64_t committed) {
    if (!location_is_history(at) || access_is_unlimited(&at->tables->access, s->caller))
        return true;
    struct table_location then = *at;
    then.schema = schema_of_put(at->table, committed);
    if (then.schema != s->then)
        s->families_then = location_visibility(&then, s->caller, R_OK).families;
    s->then = then.schema;
    return s->families_then >> family & 1;
}

int location_check_put(const struct table_location *at, struct caller caller, int64_t committed) {
    return visibility_includes(&(struct visibility){.caller = caller}, at, at->column.family,
                               committed)
               ? 0
               : -EACCES;
}

int location_check(const struct table_location *at, struct caller caller, int rights) {
    const struct access_rules *const rules = &at->tables->access;
    if (rights & W_OK && !is_writable(at)) return -EROFS;
    if (access_is_unlimited(rules, caller)) return 0;
    if (!rules->is_shared) return -EACCES;
    if (at->level == LEVEL_TABLES) return rights & W_OK ? -EACCES : 0;
    const bool is_permitted = at->level < LEVEL_FAMILY
                                  ? permitted_families(at, caller, rights) != 0
                                  : permits(at, at->column.family, caller, rights);
    return is_permitted ? 0 : -EACCES;
}

/* Above the families, the mode leaves it to location_check. */
static struct fs_attr attr_of(const struct table_location *at) {
    const uint32_t type = level_type(at->level);
    const int64_t time = VV_MAX(at->origin.time, at->tables->created);
    struct fs_attr attr = node_synthetic_attr(type | ACCESSPERMS, time);
    if (type == S_IFLNK) return attr;
    if (at->level >= LEVEL_FAMILY) {
        const struct fs_attr family = family_attr(at, location_family(at));
        const uint32_t search = (family.mode & READ_BITS) >> 2 | (family.mode & WRITE_BITS) >> 1;
        attr.mode = type | family.mode | (type == S_IFDIR ? search : 0);
        attr.uid = family.uid;
        attr.gid = family.gid;
    } else if (!at->tables->access.is_shared) {
        attr.mode = type | S_IRWXU;
    }
    if (!is_writable(at)) attr.mode &= ~(uint32_t)WRITE_BITS;
    return attr;
}

struct node location_node(const struct table_location *at, const struct table_path *path) {
    struct node node = {.attr = attr_of(at),
                        .generation = path->generation,
                        .has_uncacheable_name =
                            at->level != LEVEL_TABLES || !location_is_present(at),
                        .has_uncacheable_attr = at->level >= LEVEL_FAMILY};
    node.attr.id = path->id;
    return node;
}
