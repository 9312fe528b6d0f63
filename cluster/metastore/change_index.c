#include "cluster/metastore/change_index.h"

#include "base/macros.h"

#define SECONDS "second/"

enum {
    SECONDS_A_CHANGE = 256
};

static int mark(struct writer_id *writer, const time_list *seconds, bool is_set, vv_error *err) {
    for (size_t done = 0; done < seconds->len;) {
        const struct metastore_change change = metastore_begin(writer);
        for (const size_t end = VV_MIN(done + SECONDS_A_CHANGE, seconds->len); done < end; done++)
            metastore_put_number(change, metastore_key(SECONDS, (uint64_t)seconds->at[done]).text,
                                 is_set);
        if (metastore_commit(change, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int change_index_post(struct writer_id *writer, const time_list *seconds, vv_error *err) {
    return mark(writer, seconds, true, err);
}

int change_index_remove(struct writer_id *writer, const time_list *seconds, vv_error *err) {
    return mark(writer, seconds, false, err);
}

static int add_second(void *list, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    return VEC_PUSH((time_list *)list, (int64_t)metastore_id_of(name)) ? 0 : vv_fail_memory(err);
}

int change_index_list(struct pool *pool, time_list *out, vv_error *err) {
    return metastore_list(pool, SECONDS, add_second, out, err);
}
