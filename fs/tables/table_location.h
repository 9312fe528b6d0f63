/* What a path under .tables means in the store just now: a table, row, family and qualifier. Also
 * decides who may use it. */
#pragma once

#include "fs/tables/name_encoding.h"
#include "fs/tables/tables_state.h"

/* It borrows its keys. Fields for levels below its own are zero. */
struct table_location {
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
    struct put_id put_id;
};

/* -ENOENT if its table or family is not there. */
int location_of(struct tables *t, const struct table_path *path, struct table_location *out);

/* Moves down to a child. The key of a table or family is its name, which a NUL follows. -ENOENT if
 * the schemas or the scan rule it out; it need not have cells. */
int location_descend(struct table_location *at, enum level level, vv_slice key);

/* The level of its children, other than .prefix and .range. */
enum level location_child_level(const struct table_location *at);

static inline bool location_is_history(const struct table_location *at) {
    return at->origin.dir == NODE_VERSIONS;
}

static inline bool location_is_present(const struct table_location *at) {
    return at->origin.dir == FS_ROOT_ID && at->origin.time == VARVE_PRESENT;
}

static inline const struct varve_family *location_family(const struct table_location *at) {
    return &at->schema->families[at->column.family];
}

/* Of a table in a view: the view's time, or else the nearest before it that the table has kept, or
 * else 0. */
int64_t location_kept_time(const struct table_location *at);

/* Fixes as_of, and keeps it readable. */
int location_pin(struct table_location *at, struct varve_pin **out);

/* varve_scan_open, but it waits while too many scans are open. A thread may have only one. */
int location_scan(const struct table_location *at, const struct varve_query *query,
                  struct varve_scan **out);
void location_end_scan(const struct table_location *at,
                       struct varve_scan *scan); /* Accepts NULL. */

/* Logs a failure of the store, and returns the errno for it. */
int location_fault(const struct table_location *at, vv_error *err);

/* Which of a table's cells a caller may use. It lasts no longer than the caller. */
struct visibility {
    struct caller caller;
    uint64_t families;
    const struct varve_schema *then; /* The schema under which the last put was checked, */
    uint64_t families_then;          /* and what it allowed. */
};

/* `rights` are as for location_check. */
struct visibility location_visibility(const struct table_location *at, struct caller caller,
                                      int rights);

/* Whether it includes a put to one of its families. In .versions, that goes by when it was made. */
bool visibility_includes(struct visibility *s, const struct table_location *at, uint32_t family,
                         int64_t committed);

/* The same for the put that a file shows: 0 or -EACCES. */
int location_check_put(const struct table_location *at, struct caller caller, int64_t committed);

/* F_OK asks for either right. Above a family, any one family will do. -EACCES or -EROFS. */
int location_check(const struct table_location *at, struct caller caller, int rights);

/* With a size of 0, and the directory's times. */
struct node location_node(const struct table_location *at, const struct table_path *path);
