/* The request of `varve retain --path`. */
#include "fs/history/dir_policies.h"
#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"
#include "fuse/daemon/requests/handlers.h"
#include "rpc/messages.h"
#include "table/policy_text.h"

#define INHERIT "inherit"

struct directory {
    struct rows rows;
    struct fs_ref last; /* A deleted one still has a past to keep. */
    struct retained retained;
    char text[VARVE_RETENTION_TEXT_SIZE]; /* Of the policy that holds in it. */
    uint64_t owner;                       /* Of its policy. */
};

static int find_directory(struct directory *d, const char *path, vv_error *err) {
    struct fs_attr attr;
    const int found = history_path_last(&d->rows, path, &d->last, err);
    if (found <= 0) return found < 0 ? found : service_fail_unknown_path(path, err);
    if (history_get_attr(&d->rows, d->last, &attr, err) < 0) return vv_error_code(err);
    if (!S_ISDIR(attr.mode) || attr.id == FS_ROOT_ID)
        return vv_fail(err, -ENOTDIR, "only a directory can have a policy, and %s is none",
                       message_path(path).text);
    if (fs_holds_history(&attr)) return 0;
    return vv_fail(err, -EINVAL, "%s keeps no history, because of " FS_HISTORY_NAME,
                   message_path(path).text);
}

static int read_directory(struct directory *d, vv_error *err) {
    struct varve_retention policy;
    retained_close(&d->retained);
    if (retained_open(&d->rows, VARVE_PRESENT, &d->retained, err) < 0 ||
        retained_policy_of(&d->retained, d->last, &policy, &d->owner, err) < 0)
        return vv_error_code(err);
    varve_retention_format(&policy, 0, d->text);
    return 0;
}

static int parse_for_directory(const struct directory *d, const char *given,
                               struct varve_retention *out, vv_error *err) {
    char *const text = policy_text_complete(d->text, given);
    int64_t lock_ns = 0;
    const int rc = text ? varve_retention_parse(text, out, &lock_ns, err) : vv_fail_memory(err);
    free(text);
    if (rc < 0 || (lock_ns == 0 && out->max_bytes == 0)) return rc;
    return vv_fail(err, -EINVAL, "%s",
                   lock_ns ? "a lock is for the whole store; set it without --path"
                           : "a max is for the whole store; a directory can have a quota");
}

static int change_directory(const struct service *service, struct directory *d,
                            const Wire__Retain *request, vv_error *err) {
    struct varve_retention parsed;
    const struct varve_retention *const next =
        strcmp(request->policy, INHERIT) == 0 ? NULL : &parsed;
    if (service_require_own_directory(&d->rows, d->last, request->path, err) < 0 ||
        (next && parse_for_directory(d, request->policy, &parsed, err) < 0))
        return vv_error_code(err);
    const int shortens = dir_policy_would_shorten(&d->rows, d->last.id, next, err);
    if (shortens < 0 ||
        (shortens && authority_check(service->authority, "keep less history", err) < 0))
        return vv_error_code(err);
    if (shortens && !request->may_shorten)
        return vv_fail(
            err, -EPERM,
            "%s keeps less than %s has so far, and what goes is gone for good; add --yes",
            request->policy, message_path(request->path).text);
    return dir_policy_set(&d->rows, d->last.id, next, err);
}

static int explain_directory(struct directory *d, const char *path, struct reply_stream *out) {
    const int state = retained_state_of(&d->retained, d->last, out->err);
    if (state < 0) return state;
    if (state == RETAINED_IGNORED &&
        reply_stream_notice(out, "%s is ignored, so this holds only for its other times",
                            message_path(path).text) < 0)
        return vv_error_code(out->err);
    if (d->owner == d->last.id) return 0;
    if (d->owner == FS_ROOT_ID)
        return reply_stream_notice(out, "%s follows the store", message_path(path).text);
    struct buf owner = {0};
    int rc = retained_find_path(&d->retained, (struct fs_ref){d->owner, d->last.as_of}, &owner,
                                out->err);
    if (rc > 0)
        rc = reply_stream_notice(out, "%s follows %s", message_path(path).text,
                                 message_path((const char *)owner.ptr).text);
    buf_free(&owner);
    return rc;
}

static int retain_directory(const struct service *service, struct directory *d,
                            const Wire__Retain *request, struct reply_stream *out) {
    vv_error *const err = out->err;
    struct varve_lock of_store;
    /* The commit fails on a full disk, where a shorter policy is the remedy. */
    const int rc = service_read_rows(service, &d->rows, err);
    if ((rc < 0 && !(service->mounts && fs_is_unwritable(rc))) ||
        find_directory(d, request->path, err) < 0 || read_directory(d, err) < 0 ||
        (request->policy &&
         (change_directory(service, d, request, err) < 0 || read_directory(d, err) < 0)) ||
        explain_directory(d, request->path, out) < 0 ||
        varve_lock_get(service->db, NULL, &of_store, err) < 0)
        return vv_error_code(err);
    Wire__Policy *const policy =
        WIRE_NEW(policy, .text = d->text, .is_inherited = d->owner != d->last.id,
                 .has_store_lock_ns = true, .store_lock_ns = of_store.age_ns);
    return reply_stream_add(out, WIRE_REPLY(POLICY, .policy = policy));
}

int handle_retain_directory(const struct service *service, const Wire__Retain *request,
                            struct reply_stream *out) {
    if (!request->path) return vv_fail(out->err, -EPROTO, "the request names no directory");
    struct directory d = {0};
    const int rc = retain_directory(service, &d, request, out);
    retained_close(&d.retained);
    return rc;
}
