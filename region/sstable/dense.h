/* Dense sorted files, in which the collector leaves history: they have larger blocks and stronger
 * compression than the family asks for, and mostly diff-encoded blocks. Nothing marks a file as
 * dense, and readers need not know. */
#pragma once

#include "region/sstable/sorted_file.h"

/* A dense file's data blocks are one of these multiples of the family's block size. */
enum {
    DENSE_SMALL_FACTOR = 4,
    DENSE_LARGE_FACTOR = 32,
};

/* False if compression is off, or the family's blocks are large already. */
bool dense_suits(const struct varve_family *family, const struct file_options *file_options);

int32_t dense_compress_level(const struct file_options *file_options);

/* Returns the factor for these encoded cells, which fill at most about one large block. */
int dense_choose_factor(const struct varve_family *family, vv_slice cells, struct buf *scratch,
                        vv_error *err);

/* Returns whether the file has several data blocks, of about the family's own size. */
int dense_would_shrink(const struct varve_family *family, struct sorted_file *f, vv_error *err);
