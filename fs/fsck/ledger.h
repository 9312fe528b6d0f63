/* Keeps what a check or a repair of the store's files reports, until the store can be asked for the
 * paths. */
#ifndef VARVE_FS_FSCK_LEDGER_H
#define VARVE_FS_FSCK_LEDGER_H

#include "fs/fsck/report.h"

struct finding_list { /* Start it zeroed. */
    VEC(struct finding) items;
    struct loss *last_loss; /* That of the last finding, if it has one. */
    struct arena space;
};

void findings_free(struct finding_list *l); /* Leaves it zeroed. */

/* A finding_visitor. The lost blobs of one row become one finding, as far as they come together. */
int findings_add(void *findings, const struct finding *finding, vv_error *err);

bool findings_have_file(const struct finding_list *l, const char *file);

int findings_report(const struct finding_list *l, struct report *t, enum fsck_state state,
                    vv_error *err);

#endif
