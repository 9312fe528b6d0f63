/* Listings of directories in .tables. Names come in key order, and a readdir cookie has no room for
 * a key. So a listing shows one instant, and a cookie is a name's number in it. A few keys are
 * remembered with their numbers, as marks. Any other position is found by counting on from a
 * mark. */
#include "base/cursor.h"
#include "base/vec.h"
#include "fs/tables/keys.h"
#include "fs/tables/resolved_path.h"
#include "fs/tables/tables_state.h"

#define MARK_BYTES (32 * VV_KIB) /* For each of a listing's two sets. */

/* Records of a cookie and its name's key, in order. */
struct marks {
    struct buf records;
    uint64_t last;
};

/* A table or a family. */
struct schema_name {
    const char *name; /* A schema's. */
    enum level level;
};

struct table_listing {
    struct link link; /* Guarded by tables.mu. */
    struct resolved_path dir;
    struct varve_pin *pin;
    struct hold_ref hold;
    uint64_t families;                    /* That could be read at the start. */
    VEC(struct schema_name) schema_names; /* Those that the opener may use. */

    struct marks recent; /* Every name of the last answer. */
    struct marks spaced; /* Each name whose cookie is a multiple of the stride. */
    uint64_t stride;
};

/* ---- Marks ---- */

static void mark(struct marks *m, uint64_t cookie, vv_slice key) {
    buf_put_varint(&m->records, cookie);
    buf_put_sized(&m->records, key);
    m->last = cookie;
}

/* Moves *cookie and *key forward to the last mark that is not after `wanted`. */
static void find_mark(const struct marks *m, uint64_t wanted, uint64_t *cookie, vv_slice *key) {
    for (struct cursor c = cursor_over(buf_slice(&m->records)); cursor_more(&c);) {
        const uint64_t marked = cursor_varint(&c);
        const vv_slice marked_key = cursor_sized(&c);
        if (c.bad || marked > wanted) return;
        if (marked <= *cookie) continue;
        *cookie = marked;
        *key = marked_key;
    }
}

static void widen_stride(struct table_listing *l) {
    struct marks kept = {0};
    l->stride *= 2;
    for (struct cursor c = cursor_over(buf_slice(&l->spaced.records)); cursor_more(&c);) {
        const uint64_t cookie = cursor_varint(&c);
        const vv_slice key = cursor_sized(&c);
        if (!c.bad && cookie % l->stride == 0) mark(&kept, cookie, key);
    }
    buf_free(&l->spaced.records);
    l->spaced = kept;
}

/* ---- Keys ---- */

struct answer {
    struct table_listing *listing;
    struct visibility visibility;
    uint64_t cookie; /* Of the last key that was passed. */
    uint64_t wanted;
    fs_entry_visitor *visit;
    void *context;
};

static bool offer(const struct answer *a, const char *name, enum level level, uint64_t cookie) {
    const uint64_t id = path_id(a->listing->dir.path->id, name, level);
    return a->visit(a->context, &(struct fs_entry){name, id, level_type(level), cookie});
}

static int offer_key(void *context, vv_slice key) {
    struct answer *const a = context;
    struct table_listing *const l = a->listing;
    const struct table_location *const dir = &l->dir.at;
    if (++a->cookie % l->stride == 0 && a->cookie > l->spaced.last) {
        mark(&l->spaced, a->cookie, key);
        while (l->spaced.records.len > MARK_BYTES) widen_stride(l);
    }
    if (a->cookie <= a->wanted) return 0;

    const enum level level = location_child_level(dir);
    char name[FS_MAX_NAME + 1];
    if (level == LEVEL_VERSION)
        version_to_name(put_id_of_key(key), location_family(dir)->version_unit, name);
    else if (key_to_name(key, name) == NAME_SHORTENED)
        long_keys_note(dir->tables, key);
    if (!offer(a, name, level, a->cookie)) return 1;
    mark(&l->recent, a->cookie, key);
    return l->recent.records.len > MARK_BYTES;
}

static int list_keys(struct answer *a) {
    struct table_listing *const l = a->listing;
    vv_slice after = SLICE_EMPTY;
    a->cookie = FS_COOKIE_DOT_DOT;
    find_mark(&l->recent, a->wanted, &a->cookie, &after);
    find_mark(&l->spaced, a->wanted, &a->cookie, &after);
    const bool is_resuming = a->cookie > FS_COOKIE_DOT_DOT;
    struct buf from = {0};
    buf_put(&from, after);
    if (is_resuming) buf_put_u8(&from, 0);
    int rc = -ENOMEM;
    if (!from.failed) {
        buf_clear(&l->recent.records);
        /* The caller may take none of this answer. */
        if (is_resuming) mark(&l->recent, a->cookie, slice_of(from.ptr, from.len - 1));
        rc = keys_visit(&l->dir.at, a->visibility, buf_slice(&from), offer_key, a);
    }
    buf_free(&from);
    return VV_MIN(rc, 0);
}

/* ---- Tables and families ---- */

static int is_family_there(const struct answer *a, const char *name) {
    const struct table_listing *const l = a->listing;
    struct table_location family = l->dir.at;
    struct table_path *const path =
        path_find(&family.tables->paths, path_id(l->dir.path->id, name, LEVEL_FAMILY));
    const bool is_kept = path && path->is_kept;
    path_release(path);
    if (is_kept) return 1;
    const int rc = location_descend(&family, LEVEL_FAMILY, slice_of_string(name));
    return rc < 0 ? rc : keys_exist(&family, NULL, a->visibility);
}

static int list_schema_entries(const struct answer *a) {
    const struct table_listing *const l = a->listing;
    for (uint64_t i = a->wanted - FS_COOKIE_DOT_DOT; i < l->schema_names.len; i++) {
        const struct schema_name *const m = &l->schema_names.at[i];
        const int is_there = m->level == LEVEL_FAMILY ? is_family_there(a, m->name) : 1;
        if (is_there < 0) return is_there;
        if (is_there && !offer(a, m->name, m->level, FS_COOKIE_FIRST_NAME + i)) break;
    }
    return 0;
}

struct table_search {
    struct table_listing *listing;
    struct caller caller;
    int failure;
};

static int add_table(void *context, struct varve_table *table) {
    struct table_search *const g = context;
    struct table_location at = g->listing->dir.at;
    const char *const name = varve_table_schema(table)->name;
    int rc = location_descend(&at, LEVEL_TABLE, slice_of_string(name));
    if (rc == 0) rc = location_check(&at, g->caller, F_OK);
    if (rc == 0) rc = resolved_path_table_level(&at);
    const struct schema_name schema_name = {name, (enum level)VV_MAX(rc, 0)};
    if (rc >= 0 && !VEC_PUSH(&g->listing->schema_names, schema_name)) rc = -ENOMEM;
    if (rc < 0 && rc != -ENOENT && rc != -EACCES) g->failure = rc;
    return g->failure != 0;
}

static int list_schema_names(struct table_listing *l, struct caller caller) {
    const struct table_location *const dir = &l->dir.at;
    l->schema_names.len = 0;
    if (dir->level == LEVEL_TABLES) {
        struct table_search g = {l, caller, 0};
        vv_error err;
        const int rc = varve_table_list(dir->tables->db, dir->origin.time, add_table, &g, &err);
        return rc < 0 ? location_fault(dir, &err) : g.failure;
    }
    for (uint32_t i = 0; dir->level == LEVEL_ROW && i < dir->schema->family_count; i++) {
        const struct schema_name schema_name = {dir->schema->families[i].name, LEVEL_FAMILY};
        if (l->families >> i & 1 && !VEC_PUSH(&l->schema_names, schema_name)) return -ENOMEM;
    }
    return 0;
}

/* ---- The whole ---- */

/* Starts the listing afresh: at the present, or once more at the view's time. */
static int start(struct table_listing *l, struct caller caller) {
    struct table_location at;
    struct varve_pin *pin = NULL;
    int rc = location_of(l->dir.at.tables, l->dir.path, &at);
    if (rc == 0) rc = location_check(&at, caller, R_OK);
    if (rc == 0) rc = location_pin(&at, &pin);
    if (rc < 0) return rc;
    varve_unpin(l->pin);
    l->pin = pin;
    l->dir.at = at;
    l->families = location_visibility(&at, caller, R_OK).families;
    buf_clear(&l->recent.records);
    buf_clear(&l->spaced.records);
    l->spaced.last = 0;
    l->stride = 1;
    return list_schema_names(l, caller);
}

int table_listing_open(struct tables *t, struct caller caller, uint64_t dir,
                       struct table_listing **out) {
    struct table_listing *const l = calloc(1, sizeof *l);
    if (!l) return -ENOMEM;
    int rc = resolved_path_of_node(t, dir, &l->dir);
    if (rc < 0) {
        free(l);
        return rc;
    }
    l->hold = held_times_ref(t->held_times, caller.thread, l->dir.at.origin.time);
    pthread_mutex_lock(&t->mu);
    list_append(&t->listings, &l->link);
    pthread_mutex_unlock(&t->mu);
    rc = start(l, caller);
    if (rc == 0)
        *out = l;
    else
        table_listing_close(l);
    return rc;
}

void table_listing_close(struct table_listing *l) {
    struct tables *const t = l->dir.at.tables;
    pthread_mutex_lock(&t->mu);
    list_remove(&l->link);
    pthread_mutex_unlock(&t->mu);
    varve_unpin(l->pin);
    held_times_unref(l->hold);
    path_release(l->dir.path);
    VEC_FREE(&l->schema_names);
    buf_free(&l->recent.records);
    buf_free(&l->spaced.records);
    free(l);
}

void listings_abandon(struct tables *t) {
    for (struct link *at = t->listings.next, *next; at != &t->listings; at = next) {
        next = at->next;
        table_listing_close(VV_CONTAINER(at, struct table_listing, link));
    }
}

int table_listing_read(struct table_listing *l, struct caller caller, uint64_t cookie,
                       fs_entry_visitor *visit, void *context) {
    const int rc = cookie == FS_COOKIE_START ? start(l, caller) : 0;
    const struct table_path *const dir = l->dir.path;
    const uint64_t parent = dir->parent ? dir->parent->id : dir->origin.dir;
    if (rc < 0 || !fs_list_dots(dir->id, parent, cookie, visit, context)) return rc;
    struct answer a = {l,     {.caller = caller, .families = l->families},
                       0,     VV_MAX(cookie, FS_COOKIE_DOT_DOT),
                       visit, context};
    const enum level level = location_child_level(&l->dir.at);
    return level < LEVEL_ROW || level == LEVEL_FAMILY ? list_schema_entries(&a) : list_keys(&a);
}
