/* Writes a sorted file, in bounded memory. */
#pragma once

#include "region/sstable/sorted_file.h"

struct sorted_writer;

/* Borrows the options and the family, which has its defaults filled in. It creates the file only
 * with the first cell. */
int sorted_writer_new(const struct file_options *file_options, const struct varve_family *family,
                      const struct sorted_origin *origin, struct sorted_writer **out,
                      vv_error *err);

/* Makes it write a dense file, if that suits the family. Call it before the first cell.
 * `may_diff_encode` says that the store has FEATURE_DIFF_BLOCKS. */
void sorted_writer_set_dense(struct sorted_writer *w, bool may_diff_encode);

/* Cells come in order, each born before it died. */
int sorted_writer_add(struct sorted_writer *w, const struct cell *cell, vv_error *err);

/* Makes the file's bytes durable, but not its name. Without cells, *out is NULL. */
int sorted_writer_finish(struct sorted_writer *w, struct sorted_file **out, vv_error *err);

/* Accepts NULL. Removes a file that was not finished. */
void sorted_writer_free(struct sorted_writer *w);
