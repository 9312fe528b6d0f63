/* What a path means in the store just now, and who may use it. */
#ifndef VARVE_FS_TABLES_TABLE_LOCATION_H
#define VARVE_FS_TABLES_TABLE_LOCATION_H

#include "fs/tables/name_encoding.h"
#include "fs/tables/tables_state.h"

/* It borrows its keys. Fields for levels below its own are zero. */
struct place {
    struct tables *tables;
    struct origin origin; /* Below .at, with that time. */
    enum level level;
    int64_t as_of; /* The origin's time, unless the caller has chosen an instant of the present. */

    struct varve_table *table;
    const struct varve_schema *schema;
    vv_slice prefix;
    vv_slice from_row;
    vv_slice to_row;
    struct varve_column column;
    struct stamp stamp;
};

/* -ENOENT if its table or family is not there. */
int place_of(struct tables *t, const struct table_path *path, struct place *out);

/* Moves down to a child. The key of a table or family is its name, which a NUL follows. -ENOENT if
 * the schemas or the scan rule it out; it need not have cells. */
int place_descend(struct place *at, enum level level, vv_slice key);

/* The level of its children, other than .prefix and .range. */
enum level place_child_level(const struct place *at);

static inline bool place_is_history(const struct place *at) {
    return at->origin.dir == NODE_VERSIONS;
}

static inline bool place_is_present(const struct place *at) {
    return at->origin.dir == FS_ROOT_ID && at->origin.time == VARVE_PRESENT;
}

static inline const struct varve_family *place_family(const struct place *at) {
    return &at->schema->families[at->column.family];
}

/* Of a table in a view: the view's time, or else the nearest before it that the table has kept, or
 * else 0. */
int64_t place_kept_time(const struct place *at);

/* Fixes as_of, and keeps it readable. */
int place_pin(struct place *at, struct varve_pin **out);

/* varve_scan_open, which waits for its turn. A thread may have only one scan. */
int place_scan(const struct place *at, const struct varve_query *query, struct varve_scan **out);
void place_end_scan(const struct place *at, struct varve_scan *scan); /* Accepts NULL. */

/* Logs a failure of the store, and returns the errno for it. */
int place_fault(const struct place *at, vv_error *err);

/* Which of a table's cells a caller may use. It lasts no longer than the caller. */
struct visibility {
    struct caller caller;
    uint64_t families;
    const struct varve_schema *then; /* The last that a put was judged by, */
    uint64_t families_then;          /* and what it allowed. */
};

/* `rights` are as for place_check. */
struct visibility place_visibility(const struct place *at, struct caller caller, int rights);

/* Whether it includes a put to one of its families. In .versions, that goes by when it was made. */
bool visibility_includes(struct visibility *s, const struct place *at, uint32_t family,
                         int64_t committed);

/* The same for the put that a file shows: 0 or -EACCES. */
int place_check_put(const struct place *at, struct caller caller, int64_t committed);

/* F_OK asks for either right. Above a family, any one family will do. -EACCES or -EROFS. */
int place_check(const struct place *at, struct caller caller, int rights);

/* With a size of 0, and the directory's times. */
struct node place_node(const struct place *at, const struct table_path *path);

#endif
