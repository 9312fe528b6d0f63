/* Removes what retention and purge no longer allow the table of actors to hold. */
#pragma once

#include "fs/core/actors.h"

/* Deletes the runs, with their indexes, and the actors whose changes retention has let go of. The
 * filesystem also does this by itself, at most once an hour. */
int actors_prune(struct fs *fs, vv_error *err);

/* A script or program that is purged may have left its name among the actors and runs. Open one of
 * these, note the name of each file that is purged, and commit it before the erasure, which then
 * takes the old cells out of the store's files. Its memory grows with the names that are recorded,
 * not with those that are noted. */
struct name_purge;
int name_purge_open(struct fs *fs, struct name_purge **out, vv_error *err);
void name_purge_note(struct name_purge *p, const char *name);
int name_purge_commit(struct name_purge *p, vv_error *err);
void name_purge_close(struct name_purge *p); /* Accepts NULL. */
