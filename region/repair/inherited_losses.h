/* What a table has lost of its past, a clone may have lost of its present. Such a loss is reported
 * and recorded again as the clone's own. So a read after the fork time need not look at the
 * ancestors' losses, and a clone's present is repaired as any table's is. */
#pragma once

#include "region/catalog/table_handle.h"
#include "region/repair/finding.h"

/* Reports the finding for each clone among the tables that inherits its loss, if it has one. The
 * tables have their parents set. A dropped clone has lost only some of its past, which its own
 * handle or a descendant may still read. `of_dropped` may be NULL. */
int inherited_losses_report(const table_list *tables, const struct finding *finding,
                            const struct reporter *of_living, const struct reporter *of_dropped,
                            vv_error *err);
