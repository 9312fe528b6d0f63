/* A replica's record of the settings that its last update gave it: the retention policies and the
 * passphrase. No commit shows a change to those, so without this record an update could not tell
 * which side has changed them. */
#pragma once

#include "base/vec.h"
#include "region/catalog/retention_rules.h"

struct origin_settings {
    uint64_t policies; /* These two are hashes. */
    uint64_t key;      /* 0 if the store is not encrypted, or its key cannot be read. */
    int64_t copied;    /* As in the store's root. */
};

struct origin_settings origin_settings_of(struct env *env, const struct rules *rules,
                                          int64_t copied);

/* Start it zeroed. */
struct origin {
    bool is_known; /* False if release 0.1.0 made the last update, or after damage. */
    /* The original's. More than one while an update runs, or after origin_note_edit. */
    VEC(struct origin_settings) given;
};

int origin_load(struct env *replica, struct origin *out, vv_error *err);
void origin_free(struct origin *origin);

/* -EEXIST if giving the replica the settings `wanted` would undo something that was done to it. */
int origin_check(const struct origin *origin, struct origin_settings had,
                 struct origin_settings wanted, vv_error *err);

/* Whether the last update came from another store than one whose root has this `copied`. */
bool origin_is_elsewhere(const struct origin *origin, int64_t copied);

/* Call the first before an update changes any setting, and the second after it has been committed.
 * Each stores the record only if it changes. */
int origin_begin_update(struct env *replica, struct origin *origin, struct origin_settings had,
                        struct origin_settings wanted, vv_error *err);
int origin_end_update(struct env *replica, struct origin *origin, struct origin_settings given,
                      vv_error *err);

/* Before any store saves an edit of its directories' rules. If it is a replica, and only forgets
 * those of directories that are gone, the result counts as given too. */
int origin_note_edit(struct env *env, const struct rules *before, const struct rules *after,
                     vv_error *err);

/* Before an erasure in a replica, which needs no commit either. origin_check fails from then on. */
int origin_note_erasure(struct env *replica, vv_error *err);
