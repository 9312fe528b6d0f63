/* Puts the present right, in ordinary batches, once the store's files have been repaired. */
#ifndef VARVE_FS_FSCK_TREE_REPAIR_H
#define VARVE_FS_FSCK_TREE_REPAIR_H

#include "fs/fsck/report.h"

/* Nobody else may use the store. Adds to `losses` what it finds wrong with the past. */
int repair_tree(struct report *t, struct loss_records *losses, vv_error *err);

#endif
