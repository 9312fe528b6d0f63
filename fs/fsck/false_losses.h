/* The repair of varve 0.1.0 took a restored file for damaged if its cells had come in several
 * batches, and recorded that part of its past as lost. The cells are all still there. */
#ifndef VARVE_FS_FSCK_FALSE_LOSSES_H
#define VARVE_FS_FSCK_FALSE_LOSSES_H

#include "fs/fsck/report.h"

/* Returns whether the loss is such a record, and if so reports it. `remedy` is as for
 * report_problem. */
int report_if_false_loss(struct report *t, const struct loss *loss, const char *remedy,
                         vv_error *err);

#endif
