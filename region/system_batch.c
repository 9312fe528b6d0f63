#include "region/system_batch.h"

enum {
    PART_BYTES = 1 << 20
};

static int commit(struct system_batch *batch, vv_error *err) {
    int64_t time = 0;
    int status = buf_check(&batch->mutations, err);
    if (status == 0 && batch->mutations.len > 0)
        status = region_set_commit(batch->set, &batch->mutations, NULL, &time, err);
    buf_clear(&batch->mutations);
    return status;
}

int system_batch_add(struct system_batch *batch, const struct mutation *m, vv_error *err) {
    mutation_put(&batch->mutations, m);
    return batch->mutations.len < PART_BYTES ? 0 : commit(batch, err);
}

int system_batch_end(struct system_batch *batch, int status, vv_error *err) {
    if (status >= 0) status = commit(batch, err);
    buf_free(&batch->mutations);
    return status;
}
