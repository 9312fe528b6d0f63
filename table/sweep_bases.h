/* Keeps a sweep from freeing what a delta needs. */
#pragma once

#include "table/sweep.h"

/* Re-encodes each delta that is to stay so that it needs no blob that is to go. That also leaves no
 * byte of such a blob in it but those that are its own too. Where damage or a full disk prevents
 * this, it marks the bases as needed, and sets s->skipped. */
int sweep_release_bases(struct sweep *s, struct varve *db, struct mark_bitmap *sweep_set,
                        vv_error *err);

/* Returns whether the pack has a garbage delta with a base that may be garbage too. */
int sweep_has_garbage_chain(struct varve *db, const struct mark_bitmap *marks,
                            const struct marked_pack *p, vv_error *err);
