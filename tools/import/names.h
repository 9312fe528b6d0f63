/* Columns' names, in which spaces at the ends and the case of letters mean nothing. */
#ifndef VARVE_TOOLS_IMPORT_NAMES_H
#define VARVE_TOOLS_IMPORT_NAMES_H

#include "tools/import/fields.h"

#define NAME_ABSENT SIZE_MAX

/* Without the white space, no-break spaces and byte-order marks at its ends. */
vv_slice name_trim(vv_slice name);

void name_put_lower(struct buf *out, vv_slice name); /* The same in every locale. */

/* `is_exact` makes case count. */
bool name_equal(vv_slice a, vv_slice b, bool is_exact);

/* The first column from `start` on that has the name; or the Nth for "#N"; or NAME_ABSENT. */
size_t names_find(const struct fields *names, vv_slice wanted, size_t start, bool is_exact);

struct name_list {
    char text[160];
};

struct name_list names_list(const struct fields *names); /* As many as fit, for a message. */

bool name_is_numeric(vv_slice name); /* It starts as a number or a date does. */

size_t name_position(vv_slice name); /* N for "#N", or else 0. */

#endif
