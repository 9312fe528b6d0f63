/* Destroys a clone of one of the store's own tables. */
#include "table/db.h"

int embedded_system_tables_destroy(struct varve_table *table, vv_error *err) {
    (void)table;
    return vv_fail(err, -EOPNOTSUPP, "a clone cannot be destroyed");
}
