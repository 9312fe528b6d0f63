/* Answers gets, scans and reads of blobs. */
#include "rpc/get_codec.h"
#include "rpc/scan_pages.h"
#include "rpc/server/answer.h"

static int scan(struct answer *a) {
    uint64_t row_number = 0;
    const int status = piece_answer(a->table, &a->added, (uint64_t)a->call.number, a->given.out,
                                    &row_number, a->err);
    a->number = (int64_t)row_number;
    return status;
}

static int read_blob(struct answer *a) {
    struct blob_range range = {0};
    code_blob_range(&a->added, &range);
    if (answer_check(a) < 0) return vv_error_code(a->err);
    struct buf *const out = a->given.out;
    const size_t start = out->len;
    /* The store refuses any more before it writes a byte. */
    if (!buf_extend(out, VV_MIN(range.len, VARVE_MAX_VALUE))) return vv_fail_memory(a->err);
    const int status =
        varve_blob_read(a->db, &range.blob, range.offset, range.len, out->ptr + start, a->err);
    if (status < 0) out->len = start;
    return status;
}

int answer_read(struct answer *a) {
    if (a->call.method == CALL_GET)
        return get_answer(a->table, &a->added, a->call.time, a->given.out, a->err);
    return a->call.method == CALL_SCAN ? scan(a) : read_blob(a);
}
