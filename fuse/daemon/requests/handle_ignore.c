/* The request of `varve ignore`. */
#include "fs/history/dir_policies.h"
#include "fuse/daemon/requests/directory_rules.h"
#include "fuse/daemon/requests/handlers.h"

static bool is_in_force(const struct directory_rules *rules, const char *glob) {
    for (size_t i = 0; i < rules->ignored.len; i++)
        if (strcmp(rules->ignored.at[i], glob) == 0) return true;
    return false;
}

/* Before any change, so that a mistake in one glob leaves the others as they were. */
static int check(const struct service *service, const Wire__Ignore *request, vv_error *err) {
    struct directory_rules rules = {0};
    int rc = directory_rules_read(service->db, &rules, err);
    for (size_t i = 0; rc == 0 && i < request->n_globs; i++) {
        const char *const glob = request->globs[i];
        rc = ignore_rule_check(glob, err);
        if (rc < 0 || is_in_force(&rules, glob)) continue;
        rc = request->removes
                 ? vv_fail(err, -ENOENT, "there is no rule '%s'; see 'varve ignore list'", glob)
                 : authority_check(service->authority, "turn history off", err);
    }
    directory_rules_free(&rules);
    return rc;
}

static int change_rules(struct fs *fs, const Wire__Ignore *request, vv_error *err) {
    int rc = ignore_rules_begin_change(fs, err);
    for (size_t i = 0; rc == 0 && i < request->n_globs; i++) {
        rc = (request->removes ? ignore_rule_remove : ignore_rule_add)(fs_rows(fs),
                                                                       request->globs[i], err);
        if (rc == -ENOENT && request->removes) rc = 0; /* It was named twice. */
    }
    ignore_rules_end_change(fs, FS_ROOT_ID);
    return rc;
}

static int change(const struct service *service, const Wire__Ignore *request, vv_error *err) {
    struct service_fs tree;
    if (service_require_main_tree(service, "what is ignored", err) < 0 ||
        check(service, request, err) < 0 || service_open_fs(service, &tree, err) < 0)
        return vv_error_code(err);
    return service_close_fs(&tree, change_rules(tree.fs, request, err), err);
}

int handle_ignore(const struct service *service, const Wire__Ignore *request,
                  struct reply_stream *out) {
    struct directory_rules rules = {0};
    int rc = request->n_globs > 0 ? change(service, request, out->err) : 0;
    if (rc == 0) rc = directory_rules_read(service->db, &rules, out->err);
    if (rc == 0)
        rc = reply_stream_add(out, WIRE_REPLY(DIRECTORY_RULES, .directory_rules = &rules.message));
    directory_rules_free(&rules);
    return rc;
}
