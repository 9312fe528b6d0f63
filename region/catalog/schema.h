/* Checks, copies and encodes a table's schema. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

/* Checks the schema and fills in its defaults. The copy is one allocation, for free(). */
int schema_new(const struct varve_schema *wanted, struct varve_schema **out, vv_error *err);

/* The same for the schema that results from varve_table_alter. Sets the bits of the families that
 * it drops. */
int schema_alter(const struct varve_schema *old, const struct varve_family *changes, size_t count,
                 struct varve_schema **out, uint64_t *dropped, vv_error *err);

void schema_put(struct buf *out, const struct varve_schema *schema);
int schema_get(struct cursor *c, struct varve_schema **out, vv_error *err);

/* Whether it is a system table, whose name starts with "varve.". */
bool schema_is_system(const struct varve_schema *schema);

int schema_find_family(const struct varve_schema *schema, const char *name, uint32_t *out,
                       vv_error *err);

/* These three check a user's input. `what` is "row key" or "qualifier". */
int schema_check_family(const struct varve_schema *schema, uint32_t family, vv_error *err);
int schema_check_writable(const struct varve_schema *schema, uint32_t family, vv_error *err);
int schema_check_key(vv_slice key, const char *what, vv_error *err);
