#include "fuse/daemon/requests/caller_rights.h"

#include "fs/views/access_cache.h"

int caller_rights_open(const struct service *service, struct caller_rights *out, vv_error *err) {
    *out = (struct caller_rights){.rules = *service->access};
    if (access_is_unlimited(service->access, service->caller)) return 0;
    out->rules.top = service->top_id;
    out->rules.owners_may_chmod = true;
    out->rights = (struct user_rights){.fs = service->tree,
                                       .uid = service->caller.uid,
                                       .gid = service->gid,
                                       .top = service->top,
                                       .caller = &service->caller,
                                       .rules = &out->rules};
    out->user = &out->rights;
    for (size_t i = 0; i < service->covered_count; i++) {
        struct fs_attr attr;
        const int found = history_path_resolve(fs_rows(service->tree), service->covered[i],
                                               VARVE_PRESENT, &attr, err);
        if (found < 0) return found;
        if (found && !VEC_PUSH(&out->rights.covered, attr.id)) return vv_fail_memory(err);
    }
    return access_cache_open(&out->rules, service->caller, service->top, &out->rights.cache, err);
}

void caller_rights_close(struct caller_rights *c) {
    access_cache_close(c->rights.cache);
    VEC_FREE(&c->rights.covered);
}
