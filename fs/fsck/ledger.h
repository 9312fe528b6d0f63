/* Keeps what a check or a repair of the store's files reports, until the store can be asked for the
 * paths. */
#ifndef VARVE_FS_FSCK_LEDGER_H
#define VARVE_FS_FSCK_LEDGER_H

#include "fs/fsck/report.h"

struct ledger { /* Start it zeroed. */
    VEC(struct finding) findings;
    struct loss *last_loss; /* That of the last finding, if it has one. */
    struct arena space;
};

void ledger_free(struct ledger *l); /* Leaves it zeroed. */

/* A finding_visitor. The lost blobs of one row become one finding, as far as they come together. */
int ledger_add(void *ledger, const struct finding *finding, vv_error *err);

bool ledger_has_file(const struct ledger *l, const char *file);

int ledger_tell(const struct ledger *l, struct report *t, enum check_state state, vv_error *err);

#endif
