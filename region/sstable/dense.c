#include "region/sstable/dense.h"

enum {
    MAX_BLOCK_BYTES = 512 << 10, /* A read of one cell unpacks this much, and damage loses it. */
    COMPRESS_LEVEL = 6,          /* Level 9 takes half as long again, and saves another 2%. */
    TRIAL_LEVEL = 3,             /* The fastest that finds matches across a whole large block. */
    LEAST_SAVING_IN = 5,
};

bool dense_suits(const struct varve_family *family, const struct file_options *file_options) {
    return !family->uncompressed && file_options->compress_level != VARVE_NO_COMPRESSION &&
           family->block_bytes <= MAX_BLOCK_BYTES / DENSE_LARGE_FACTOR;
}

int32_t dense_compress_level(const struct file_options *file_options) {
    return VV_MAX(file_options->compress_level, COMPRESS_LEVEL);
}

/* Returns what the bytes take when they are compressed in pieces. */
static int try_pieces(vv_slice bytes, size_t piece_len, struct buf *scratch, vv_error *err) {
    int total = 0;
    for (; bytes.len > 0; bytes = slice_from(bytes, piece_len)) {
        struct packed packed;
        if (codec_pack(slice_head(bytes, piece_len), TRIAL_LEVEL, scratch, &packed, err) < 0)
            return vv_error_code(err);
        total += (int)packed.bytes.len;
    }
    return total;
}

/* A large block pays where values repeat from afar: a page that was appended to many times, or a
 * small file whose versions lie in different inodes. Elsewhere it would only slow reads down. */
int dense_choose_factor(const struct varve_family *family, vv_slice cells, struct buf *scratch,
                        vv_error *err) {
    const size_t small_bytes = (size_t)family->block_bytes * DENSE_SMALL_FACTOR;
    if (cells.len <= small_bytes) return DENSE_SMALL_FACTOR;
    const int apart = try_pieces(cells, small_bytes, scratch, err);
    const int together = apart < 0 ? apart : try_pieces(cells, cells.len, scratch, err);
    if (together < 0) return together;
    return apart - together >= apart / LEAST_SAVING_IN ? DENSE_LARGE_FACTOR : DENSE_SMALL_FACTOR;
}

static int count_block(void *count, vv_slice last_row, uint32_t bytes, vv_error *err) {
    (void)last_row, (void)bytes, (void)err;
    ++*(uint64_t *)count;
    return 0;
}

int dense_would_shrink(const struct varve_family *family, struct sorted_file *f, vv_error *err) {
    uint64_t blocks = 0;
    if (sorted_file_visit_blocks(f, count_block, &blocks, err) < 0) return vv_error_code(err);
    /* The last block may be nearly empty, and so may one before each large value. Even so, those of
     * a dense file hold twice the family's size on average. */
    return blocks > 1 &&
           sorted_file_summary(f)->raw_size / (blocks - 1) < family->block_bytes * 3 / 2;
}
