/* Brings a replica's packs up to date. The caller holds the original's gc_mu. */
#ifndef VARVE_TABLE_REPLICATE_PACKS_H
#define VARVE_TABLE_REPLICATE_PACKS_H

#include "region/replica/replica.h"
#include "table/db.h"

/* The caller sets the first three, and frees the last. */
struct pack_copying {
    struct varve *db;
    struct env *to;
    struct replica *replica;
    object_ids surplus; /* The replica's packs with blobs that the original has not. In order. */
};

/* Gives the replica every blob that the original has, and takes none away. -EBADMSG if the original
 * lacks one that it needs. */
int copy_packs_add(struct pack_copying *c, vv_error *err);

/* Takes the surplus away. */
int copy_packs_trim(struct pack_copying *c, vv_error *err);

#endif
