/* Brings a replica's regions up to date. A replica has its original's sorted files under their own
 * names, and manifests and a catalog of its own, so that one new root commits the whole update. */
#pragma once

#include "region/region_set.h"
#include "region/sstable/sorted_file.h"

struct replica_options {
    /* Without it, -EEXIST if the replica has changes or settings of its own, or may have what a
     * repair has since given up. It also accepts the store that the original was itself copied
     * from. It has no effect on a store whose history is locked: those cases are then -EPERM. */
    bool overwrites;
    /* Comes before each file that is copied. Its failure ends the update. May be NULL. */
    int (*on_file)(void *context, vv_error *err);
    void *context;
    struct env *on_disk; /* If the set is on an overlay, the env beneath that. Else NULL. */
};

/* Changes once there is more to copy, unless that is only in packs or keys. The caller keeps the
 * policies from changing. */
uint64_t replica_fingerprint(struct region_set *set);

struct replica;

/* Flushes, and holds the set's files as they then are. Checks that `to`, which has the set's key,
 * is empty or a replica of it. Borrows `options`. */
int replica_begin(struct region_set *set, struct env *to, const struct replica_options *options,
                  struct replica **out, vv_error *err);

/* Call it before copying that many bytes of a file. replica_bytes is their sum. */
int replica_note_file(struct replica *r, uint64_t bytes, vv_error *err);
uint64_t replica_bytes(const struct replica *r);

/* Copies and checks the sorted files that it lacks. */
int replica_copy_files(struct replica *r, vv_error *err);

enum replica_files {
    REPLICA_NEW_FILES,
    REPLICA_ALL_FILES,
};

/* Visits the blobs that those sorted files refer to, but for the ones that a repair has given
 * up. */
int replica_visit_references(struct replica *r, enum replica_files which, reference_visitor *visit,
                             void *context, vv_error *err);

/* Call it once the replica has the blobs too. Gives the time of the last commit that it then holds,
 * and removes the files that it no longer needs. */
int replica_commit(struct replica *r, int64_t *time, vv_error *err);

void replica_free(struct replica *r); /* Accepts NULL. */
