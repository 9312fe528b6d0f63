/* A cell as a line of standard output. Each printer fails once that cannot be written. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* Row, family:qualifier, version and value, escaped, with tabs between. */
int cell_line_print(const struct varve_schema *schema, const struct varve_cell *cell,
                    vv_error *err);

/* {"row":...,"family":"f","qualifier":...,"version":1,"value":...}, all in printable ASCII. Bytes
 * are a string if they are UTF-8, and otherwise {"base64":"..."}. Loading it takes JSON_ALLOW_NUL.
 */
int cell_line_print_json(const struct varve_schema *schema, const struct varve_cell *cell,
                         vv_error *err);

/* Reads such bytes, in place of what `out` held. -EINVAL if `json` is neither of the two. */
int cell_line_read_json_bytes(const json_t *json, struct buf *out, vv_error *err);
