/* Answers the calls about the store as a whole. */
#include "rpc/server/answer.h"

static int give_status(struct answer *a) {
    struct varve_status status;
    if (varve_status(a->db, &status, a->err) < 0) return vv_error_code(a->err);
    code_status(&a->given, &status);
    return 0;
}

static int give_statistics(struct answer *a) {
    struct varve_statistics statistics;
    if (varve_statistics(a->db, &statistics, a->err) < 0) return vv_error_code(a->err);
    code_statistics(&a->given, &statistics);
    return 0;
}

static int give_region(void *given, const struct varve_region *region) {
    struct varve_region copy = *region;
    code_region(given, &copy);
    return 0;
}

static int collect(struct answer *a) {
    uint64_t freed = 0;
    const int status = varve_gc(a->db, &freed, a->err);
    a->number = (int64_t)freed;
    return status;
}

static int estimate(struct answer *a) {
    struct varve_policy policy = {0};
    const bool has_policy = cursor_more(&a->added.in);
    if (has_policy) code_policy(&a->added, &policy);
    uint64_t bytes = 0;
    if (answer_check(a) < 0 ||
        varve_gc_estimate(a->db, has_policy ? &policy : NULL, &bytes, a->err) < 0)
        return vv_error_code(a->err);
    a->number = (int64_t)bytes;
    return 0;
}

static int erase(struct answer *a) {
    const uint64_t count = (uint64_t)a->call.number;
    struct varve_erasure *const places = answer_new_list(a, count, sizeof *places);
    if (!places) return vv_error_code(a->err);
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++) {
        uint32_t table = 0;
        code_erasure(&a->added, &table, &places[i]);
        status = answer_check(a);
        if (status == 0) status = answer_find_table(a, table, &places[i].table);
    }
    if (status == 0) status = varve_erase(a->db, places, count, a->err);
    free(places);
    return status;
}

int answer_store(struct answer *a) {
    switch (a->call.method) {
    case CALL_SYNC:
        return varve_sync(a->db, a->err);
    case CALL_CHECK_ROOM:
        return varve_check_room(a->db, a->err);
    case CALL_STATUS:
        return give_status(a);
    case CALL_STATISTICS:
        return give_statistics(a);
    case CALL_REGION_LIST:
        return varve_region_list(a->db, give_region, &a->given, a->err);
    case CALL_FLUSH:
        return varve_flush(a->db, a->err);
    case CALL_GC:
        return collect(a);
    case CALL_GC_ESTIMATE:
        return estimate(a);
    default:
        VV_ASSERT(a->call.method == CALL_ERASE);
        return erase(a);
    }
}
