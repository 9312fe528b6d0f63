/* Turns flaws and losses into findings, and finds the paths that they affect. */
#ifndef VARVE_FS_FSCK_REPORT_H
#define VARVE_FS_FSCK_REPORT_H

#include "fs/fsck/pass.h"

struct report { /* Set the first, and zero the rest. */
    const struct check_report *report;
    struct rows rows; /* Without a store, or without tables, there are no paths. */
    bool has_seed;
    bool has_found;
    bool has_mended;
};

/* Finds the filesystem in the store, of which there may be none. */
int report_attach(struct report *t, struct varve *db, vv_error *err);

int tell(struct report *t, const struct check_finding *finding, vv_error *err);

/* `remedy` is NULL if it is left as it is. */
int tell_flaw(struct report *t, const struct flaw *flaw, const char *remedy, vv_error *err);
int tell_flaw_of_name(struct report *t, const struct flaw *flaw, struct fs_name name,
                      const char *remedy, vv_error *err);

int tell_store_finding(struct report *t, const struct finding *finding, enum check_state state,
                       vv_error *err);

#endif
