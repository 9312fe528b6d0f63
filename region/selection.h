/* Which families a query reads, and which columns of each. */
#ifndef VARVE_REGION_SELECTION_H
#define VARVE_REGION_SELECTION_H

#include "region/cell/cell_reader.h"

/* Checks the query against the schema, and sets a bit for each family to read. */
int selection_families(const struct varve_schema *schema, const struct varve_query *query,
                       uint64_t *out, vv_error *err);

/* The space that selection_columns takes, for all families together. */
size_t selection_bytes(const struct varve_query *query);

/* Copies the family's list to *slices and its bytes to *space, and moves both on. */
struct qualifier_list selection_columns(const struct varve_query *query, uint32_t family,
                                        vv_slice **slices, uint8_t **space);

#endif
