/* Changes which regions and files a table has. The caller holds layout_mu. */
#pragma once

#include "region/catalog/table_handle.h"

/* Takes the region over, as the table's last. The table is not shared yet, or the set is
 * opening. */
int layout_append(struct varve_table *t, struct region *r, vv_error *err);

/* Durably applies one change for each family to the table's region at `index`, and releases the
 * changes' files. `through` is the last commit that the region's files then hold. */
int layout_change(struct varve_table *t, size_t index, struct family_change *changes,
                  int64_t through, vv_error *err);

/* Replaces all the table's regions by the list, which it takes over. It stores nothing and removes
 * no file, since the regions that go are now another node's. */
void layout_exchange(struct varve_table *t, region_list *regions);

/* Gives up all of a destroyed table's regions. Each file goes with its last reader. */
void layout_release(struct varve_table *t);

/* Makes room for layout_split, which must not fail once the catalog has the split. */
int layout_reserve(struct varve_table *t, vv_error *err);

/* Takes both halves over, in place of the region at `index`. In memory only. */
void layout_split(struct varve_table *t, size_t index, struct region *low, struct region *high);

/* Takes the region over, in place of the one at `index` and the next. In memory only. */
void layout_merge(struct varve_table *t, size_t index, struct region *merged);
