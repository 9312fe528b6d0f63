/* Checks the files of an open region set, beside whatever else it is doing. */
#pragma once

#include "base/env/object.h"
#include "region/blob/packs.h"
#include "region/region_set.h"
#include "region/repair/finding.h"

struct check_hooks {
    struct reporter reporter;
    void *context;
    /* Gets each stored reference to a blob, as the loss that it would be. */
    int (*on_reference)(void *context, const struct loss *reference, vv_error *err);
};

/* Reads every sorted file, manifest and small object, and the log. That regions cover their tables
 * was checked when the set opened. */
int check_regions(struct region_set *set, const struct check_hooks *hooks, vv_error *err);

/* Reports a small object that cannot be loaded, also if it is missing unless `is_optional`. */
int check_object(struct env *env, enum object_kind kind, uint64_t id, bool is_optional,
                 const struct reporter *reporter, vv_error *err);

/* ---- Packs ---- */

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
