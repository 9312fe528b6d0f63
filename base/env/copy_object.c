#include "base/env/copy_object.h"

#include <stdlib.h>

#define PIECE_BYTES VV_MIB

static int copy_bytes(struct env_file *from, uint64_t start, uint64_t size, struct env_file *to,
                      vv_error *err) {
    uint8_t *const piece = malloc(PIECE_BYTES);
    int status = piece ? 0 : vv_fail_memory(err);
    for (uint64_t done = start; status == 0 && done < size; done += PIECE_BYTES) {
        const size_t len = (size_t)VV_MIN(size - done, PIECE_BYTES);
        status = from->env->ops->read(from, done, piece, len, err);
        if (status == 0) status = to->env->ops->append(to, slice_of(piece, len), err);
    }
    free(piece);
    return status < 0 ? status : to->env->ops->sync(to, err);
}

int env_copy(struct env *from, const char *from_name, struct env *to, const char *to_name,
             vv_error *err) {
    struct env_file *original = NULL;
    struct env_file *copy = NULL;
    uint64_t size = 0;
    if (from->ops->open(from, from_name, &original, &size, err) < 0) return vv_error_code(err);
    int status = to->ops->create(to, to_name, &copy, err);
    if (status == 0) {
        status = copy_bytes(original, 0, size, copy, err);
        to->ops->close(copy);
        vv_error ignored;
        if (status < 0) (void)to->ops->remove(to, to_name, &ignored);
    }
    from->ops->close(original);
    return status;
}

int env_copy_more(struct env *from, struct env *to, const char *name, uint64_t had, uint64_t size,
                  vv_error *err) {
    struct env_file *original = NULL;
    struct env_file *copy = NULL;
    uint64_t whole_size = 0;
    if (from->ops->open(from, name, &original, &whole_size, err) < 0) return vv_error_code(err);
    int status = had ? to->ops->resume(to, name, had, &copy, err) : to->ops->remove(to, name, err);
    if (status == 0 && !had) status = to->ops->create(to, name, &copy, err);
    if (status == 0) {
        status = copy_bytes(original, had, size, copy, err);
        to->ops->close(copy);
    }
    from->ops->close(original);
    return status;
}
