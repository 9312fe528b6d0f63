/* Fencing: makes sure that a node which is taken for dead changes nothing more, even if it is only
 * frozen or cut off. Every step can be done again. docs/internals/cluster.md has the argument. */
#pragma once

#include "cluster/metastore/metastore.h"

/* From then on the node changes nothing in the metastore, makes no file, changes no pack, and does
 * not have the catalog lock. Each segment of its log is fenced when the recovery opens it. */
int fence_node(struct writer_id *writer, uint64_t node, vv_error *err);

/* For a node that has been recovered or is leaving: takes it off the membership. */
int fence_and_remove_node(struct writer_id *writer, uint64_t node, vv_error *err);

/* Fails every change to the file that anyone has begun. A missing file is no error. */
int fence_file(struct pool *pool, const char *file, vv_error *err);

/* Records that the writer is appending to a pack or replacing it, or is no more, so that fence_node
 * can stop that. Other files are ignored: nobody reads a sorted file before a manifest lists it. */
int fencing_note_open(struct writer_id *writer, const char *file, bool is_open, vv_error *err);
