/* The request of `varve branch merge`. Its tree is the branch's parent. */
#include "fs/core/branches.h"
#include "fs/history/message_paths.h"
#include "fs/merge/branch_merge.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/merge_sender.h"

static const char *const reasons[CONFLICT_KINDS] = {
    [CONFLICT_LINES] = "both have changed the same lines",
    [CONFLICT_CONTENT] = "both have changed it, and it cannot be merged by lines",
    [CONFLICT_ATTRIBUTE] = "both have changed the same attribute",
    [CONFLICT_DELETED] = "the branch has changed it, and the parent has deleted it",
    [CONFLICT_CHANGED] = "the branch has deleted it, and the parent has changed it",
    [CONFLICT_MOVED] = "both have moved it, to different places",
    [CONFLICT_NAME_TAKEN] = "the parent has something else under the branch's name for it",
    [CONFLICT_NO_PARENT] = "its directory is not in the parent",
    [CONFLICT_LOOP] = "it would be inside itself",
    [CONFLICT_UNIT] = "this repository or database cannot be merged whole",
    [CONFLICT_MEANWHILE] = "another program has changed or opened it meanwhile; merge again",
    [CONFLICT_THINNED] = "retention has not kept a version that is needed",
    [CONFLICT_PURGED] = "something that was changed in it has been purged",
    [CONFLICT_DISCARDED] = "a version that is needed is gone from its history",
    [CONFLICT_DAMAGED] = "a version that is needed is damaged",
    [CONFLICT_DENIED] = "a user who changed it in the branch may not do so in the parent",
    [CONFLICT_IGNORED] = "the parent has it in an ignored directory, where no undo would reach it",
};

static int send_ignored(void *sender, const char *path) {
    return reply_stream_notice(&((struct merge_sender *)sender)->best_effort,
                               "'%s' is ignored, so it is not merged: its changes stay in the "
                               "branch, which only --yes will delete",
                               message_path(path).text);
}

static int run(const struct service *service, const struct service_fs *parent, struct fs *branch,
               const Wire__MergeBranch *asked, struct reply_stream *out) {
    const size_t count = asked->n_takes + asked->n_keeps;
    struct resolution_request *const resolutions = calloc(count + 1, sizeof *resolutions);
    if (!resolutions) return vv_fail_memory(out->err);
    for (size_t i = 0; i < count; i++) {
        const bool takes = i < asked->n_takes;
        resolutions[i] = (struct resolution_request){
            takes ? asked->takes[i] : asked->keeps[i - asked->n_takes], takes};
    }
    struct branch_merge_request request = {
        .how = {.mount_points = (const char *const *)asked->mount_points,
                .mount_point_count = asked->n_mount_points,
                .is_dry_run = asked->dry_run,
                .is_partial = asked->partial,
                .is_forced = asked->force},
        .resolutions = resolutions,
        .resolution_count = count,
        .ignored = send_ignored};
    struct merge_sender sender;
    struct merge_result result;
    merge_sender_open(&sender, service, parent, reasons, out, &request.how);
    int rc = branch_merge(branch, &request, &result, out->err);
    if (rc == 0 && !asked->dry_run && !merge_has_changed(&result))
        rc = reply_stream_notice(out, "nothing needed to change");
    rc = merge_sender_conclude(&sender, &result, rc);
    merge_sender_close(&sender);
    free(resolutions);
    return rc;
}

/* Gives the branch, once both sides have what was stored through mappings. */
static int open_branch(const struct service *service, struct fs *parent, const char *name,
                       struct fs **branch, struct reply_stream *out) {
    struct service in_branch;
    if (step_sender_write_back(service, "", out) < 0 ||
        service_enter_tree(service, name, &in_branch, out->err) < 0)
        return vv_error_code(out->err);
    const int rc = step_sender_write_back(&in_branch, "", out);
    service_leave_tree(&in_branch);
    if (rc < 0 || fs_branch_open(parent, name, branch, out->err) < 0)
        return vv_error_code(out->err);
    struct fs_branch_info info;
    (void)fs_branch_info(*branch, &info);
    if (strcmp(info.parent ? info.parent : "", service->branch ? service->branch : "") == 0)
        return 0;
    return vv_fail(out->err, -ESTALE, "branch '%s' has been replaced meanwhile", name);
}

int handle_merge_branch(const struct service *service, const Wire__MergeBranch *request,
                        struct reply_stream *out) {
    struct service_fs parent;
    struct fs *branch = NULL;
    if (service_open_fs(service, &parent, out->err) < 0) return vv_error_code(out->err);
    int rc = open_branch(service, parent.fs, request->name, &branch, out);
    if (rc == 0) rc = run(service, &parent, branch, request, out);
    fs_branch_release(branch);
    return service_close_fs(&parent, rc, out->err);
}

int handle_describe_branch(const struct service *service, struct reply_stream *out) {
    struct rows rows;
    struct fs_branch_info info;
    if (service_read_rows(service, &rows, out->err) < 0) return vv_error_code(out->err);
    if (!branch_describe(rows.table, &info))
        return vv_fail(out->err, -EINVAL, "the main tree is no branch");
    Wire__Branch *const branch =
        WIRE_NEW(branch, .name = wire_string(info.name), .parent = wire_string(info.parent),
                 .forked = info.forked);
    return reply_stream_add(out, WIRE_REPLY(BRANCH, .branch = branch));
}
