/* Checks packs. */
#ifndef VARVE_REGION_REPAIR_CHECK_PACKS_H
#define VARVE_REGION_REPAIR_CHECK_PACKS_H

#include "region/blob/packs.h"
#include "region/repair/finding.h"

struct pack_survey { /* Set the first two, and zero the rest. */
    struct env *env;
    struct packs *packs;
    object_ids opened;                 /* In order, like the next. */
    VEC(struct varve_blob) unreadable; /* Records that an index has. */
};

/* Reads every record of every pack, and reports what is wrong. */
int pack_survey_take(struct pack_survey *s, const struct reporter *reporter, vv_error *err);
void pack_survey_free(struct pack_survey *s);

/* Returns whether the blob is there and was not found damaged. It may be newer than the survey. */
int pack_survey_has(struct pack_survey *s, const struct varve_blob *blob, vv_error *err);

#endif
