/* Commits a new schema version of a table. */
#ifndef VARVE_REGION_SCHEMA_CHANGE_H
#define VARVE_REGION_SCHEMA_CHANGE_H

#include "region/catalog/table_handle.h"

/* Enters a table that is not yet in its set, with its regions, whose manifests are stored. The
 * caller holds layout_mu, and has made room in the set's list. */
int alter_enter_table(struct varve_table *t, vv_error *err);

/* Has a manifest tell the latest schema version too, so that a repair finds it even without the
 * catalog.
 */
void alter_repeat_in_manifest(const struct varve_table *t);

#endif
