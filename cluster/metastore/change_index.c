#include "cluster/metastore/change_index.h"

#include "base/macros.h"

#define SECONDS "second/"

enum {
    SECONDS_A_CHANGE = 256
};

static int mark(struct author *author, const time_list *seconds, bool is_set, vv_error *err) {
    for (size_t done = 0; done < seconds->len;) {
        const struct board_change change = board_begin(author);
        for (const size_t end = VV_MIN(done + SECONDS_A_CHANGE, seconds->len); done < end; done++)
            board_put_number(change, board_key(SECONDS, (uint64_t)seconds->at[done]).text, is_set);
        if (board_commit(change, err) < 0) return vv_error_code(err);
    }
    return 0;
}

int seconds_post(struct author *author, const time_list *seconds, vv_error *err) {
    return mark(author, seconds, true, err);
}

int seconds_remove(struct author *author, const time_list *seconds, vv_error *err) {
    return mark(author, seconds, false, err);
}

static int add_second(void *list, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    return VEC_PUSH((time_list *)list, (int64_t)board_id_of(name)) ? 0 : vv_fail_memory(err);
}

int seconds_list(struct pool *pool, time_list *out, vv_error *err) {
    return board_list(pool, SECONDS, add_second, out, err);
}
