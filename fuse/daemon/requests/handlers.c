#include "fuse/daemon/requests/handlers.h"

#include "fs/core/branches.h"
#include "fs/core/quotas.h"
#include "fs/history/message_paths.h"
#include "fuse/kernel/mounts.h"
#include "table/encryption.h"
#include "table/guarded_calls.h"
#include "table/system_tables.h"

static int handle_change_key(const struct service *service, const Wire__ChangeKey *request,
                             struct reply_stream *out) {
    const ProtobufCBinaryData old = request->old_secret;
    const ProtobufCBinaryData next = request->new_secret;
    /* An unmounted store has just been opened with the old secret, which proves it. */
    int rc = service->mounts ? encryption_check_secret(system_store(service->db),
                                                       slice_of(old.data, old.len), out->err)
                             : 0;
    if (rc == 0)
        rc = guarded_change_secret(service->authority, service->db, slice_of(next.data, next.len),
                                   out->err);
    return rc;
}

static int dispatch(const struct service *service, const Wire__Request *request,
                    struct reply_stream *out) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_STATUS:
        return handle_status(service, out);
    case WIRE__REQUEST__KIND_SYNC:
        return service_commit(service, out->err) < 0 ? vv_error_code(out->err)
                                                     : varve_sync(service->db, out->err);
    case WIRE__REQUEST__KIND_CHECK_KEY:
        return encryption_check_secret(service->db, wire_slice(request->check_key), out->err);
    case WIRE__REQUEST__KIND_CREATE_SNAPSHOT:
        return handle_create_snapshot(service, request->create_snapshot, out);
    case WIRE__REQUEST__KIND_DELETE_SNAPSHOT:
        return guarded_snapshot_delete(service->authority, service->db,
                                       request->delete_snapshot->name, out->err);
    case WIRE__REQUEST__KIND_LIST_SNAPSHOTS:
        return handle_list_snapshots(service, out);
    case WIRE__REQUEST__KIND_LIST_REGIONS:
        return handle_list_regions(service, out);
    case WIRE__REQUEST__KIND_LIST_RUNS:
        return handle_list_runs(service, out);
    case WIRE__REQUEST__KIND_FIND_RUN:
        return handle_find_run(service, request->find_run, out);
    case WIRE__REQUEST__KIND_CREATE_BRANCH:
        return handle_create_branch(service, request->create_branch, out);
    case WIRE__REQUEST__KIND_LIST_BRANCHES:
        return handle_list_branches(service, out);
    case WIRE__REQUEST__KIND_DELETE_BRANCH:
        return handle_delete_branch(service, request->delete_branch, out);
    case WIRE__REQUEST__KIND_DESCRIBE_BRANCH:
        return handle_describe_branch(service, out);
    case WIRE__REQUEST__KIND_DIFF_BRANCH:
        return handle_diff_branch(service, request->diff_branch, out);
    case WIRE__REQUEST__KIND_MERGE_BRANCH:
        return handle_merge_branch(service, request->merge_branch, out);
    case WIRE__REQUEST__KIND_LOG:
        return handle_log(service, request->log, out);
    case WIRE__REQUEST__KIND_DIFF:
        return handle_diff(service, request->diff, out);
    case WIRE__REQUEST__KIND_RESTORE:
        return handle_restore(service, request->restore, out);
    case WIRE__REQUEST__KIND_UNDO:
        return handle_undo(service, request->undo, out);
    case WIRE__REQUEST__KIND_RETAIN:
        return handle_retain(service, request->retain, out);
    case WIRE__REQUEST__KIND_RETAIN_DIRECTORY:
        return handle_retain_directory(service, request->retain_directory, out);
    case WIRE__REQUEST__KIND_IGNORE:
        return handle_ignore(service, request->ignore, out);
    case WIRE__REQUEST__KIND_COLLECT:
        return handle_collect(service, request->collect, out);
    case WIRE__REQUEST__KIND_USAGE:
        return handle_usage(service, request->usage, out);
    case WIRE__REQUEST__KIND_PURGE:
    case WIRE__REQUEST__KIND_PURGE_DRY_RUN:
        return handle_purge(service, request, out);
    case WIRE__REQUEST__KIND_PURGE_PAST:
        return handle_purge_past(service, request->purge_past, out);
    case WIRE__REQUEST__KIND_SET_QUOTA:
        return handle_set_quota(service, request->set_quota, out);
    case WIRE__REQUEST__KIND_LIST_QUOTAS:
        return handle_list_quotas(service, out);
    case WIRE__REQUEST__KIND_CHECK:
        return handle_check(service, request->check, out);
    case WIRE__REQUEST__KIND_COPY:
        return handle_copy(service, request->copy, out);
    case WIRE__REQUEST__KIND_CHANGE_KEY:
        return handle_change_key(service, request->change_key, out);
    case WIRE__REQUEST__KIND_INSPECT_FILES:
        return handle_inspect_files(service, request->inspect_files, out);
    case WIRE__REQUEST__KIND_INSPECT_WAL:
        return handle_inspect_wal(service, out);
    case WIRE__REQUEST__KIND_INSPECT_SERVERS:
        return handle_inspect_servers(service, out);
    case WIRE__REQUEST__KIND_INSPECT_PATH:
        return handle_inspect_path(service, request->inspect_path, out);
    default:
        return vv_fail(out->err, -EOPNOTSUPP,
                       "the daemon is too old for this request; unmount and mount again");
    }
}

static void forget_refusals(void *context, struct fs *tree) {
    (void)context;
    quotas_forget_refusals(tree);
}

int service_handle(const struct service *service, const Wire__Request *request,
                   struct reply_stream *out) {
    if (service->mounts) mounts_sweep_held_times(service->mounts);
    struct service in_tree;
    if (service_enter_tree(service, request->branch, &in_tree, out->err) < 0)
        return vv_error_code(out->err);
    const struct message_base base = {request->target_dir ? request->target_dir : "/",
                                      request->target_shown ? request->target_shown : "",
                                      service->store, request->branch};
    const struct message_base *const outer = message_base_set(&base);
    const int rc = dispatch(&in_tree, request, out);
    message_base_set(outer);
    if (in_tree.tree && !service_only_reads(request))
        fs_branch_visit_open(in_tree.tree, forget_refusals, NULL);
    service_leave_tree(&in_tree);
    return rc;
}

bool service_only_reads(const Wire__Request *request) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_STATUS:
    case WIRE__REQUEST__KIND_LIST_SNAPSHOTS:
    case WIRE__REQUEST__KIND_LIST_REGIONS:
    case WIRE__REQUEST__KIND_LIST_RUNS:
    case WIRE__REQUEST__KIND_FIND_RUN:
    case WIRE__REQUEST__KIND_LIST_BRANCHES:
    case WIRE__REQUEST__KIND_DESCRIBE_BRANCH:
    case WIRE__REQUEST__KIND_DIFF_BRANCH:
    case WIRE__REQUEST__KIND_LIST_QUOTAS:
    case WIRE__REQUEST__KIND_LOG:
    case WIRE__REQUEST__KIND_DIFF:
    case WIRE__REQUEST__KIND_USAGE:
    case WIRE__REQUEST__KIND_PURGE_DRY_RUN:
    case WIRE__REQUEST__KIND_COPY:
    case WIRE__REQUEST__KIND_CHECK_KEY:
    case WIRE__REQUEST__KIND_INSPECT_FILES:
    case WIRE__REQUEST__KIND_INSPECT_WAL:
    case WIRE__REQUEST__KIND_INSPECT_PATH:
    case WIRE__REQUEST__KIND_INSPECT_SERVERS:
        return true;
    case WIRE__REQUEST__KIND_RESTORE:
        return request->restore->dry_run;
    case WIRE__REQUEST__KIND_UNDO:
        return request->undo->dry_run;
    case WIRE__REQUEST__KIND_MERGE_BRANCH:
        return request->merge_branch->dry_run;
    case WIRE__REQUEST__KIND_PURGE_PAST:
        return request->purge_past->dry_run;
    case WIRE__REQUEST__KIND_RETAIN:
        return !request->retain->policy;
    case WIRE__REQUEST__KIND_RETAIN_DIRECTORY:
        return !request->retain_directory->policy;
    case WIRE__REQUEST__KIND_IGNORE:
        return request->ignore->n_globs == 0;
    case WIRE__REQUEST__KIND_COLLECT:
        return request->collect->dry_run;
    default:
        return false;
    }
}

bool service_takes_turns(const Wire__Request *request) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_RESTORE: /* A dry run of one of these takes its locks too. */
    case WIRE__REQUEST__KIND_UNDO:
    case WIRE__REQUEST__KIND_MERGE_BRANCH:
    case WIRE__REQUEST__KIND_PURGE_DRY_RUN:
    case WIRE__REQUEST__KIND_PURGE_PAST:
        return true;
    default:
        return !service_only_reads(request);
    }
}

bool service_writes_filesystem(const Wire__Request *request) {
    return request->kind_case == WIRE__REQUEST__KIND_PURGE ||
           (request->kind_case == WIRE__REQUEST__KIND_IGNORE && request->ignore->n_globs > 0) ||
           request->kind_case == WIRE__REQUEST__KIND_SET_QUOTA ||
           request->kind_case == WIRE__REQUEST__KIND_CREATE_BRANCH ||
           request->kind_case == WIRE__REQUEST__KIND_DELETE_BRANCH ||
           (request->kind_case == WIRE__REQUEST__KIND_PURGE_PAST &&
            !request->purge_past->dry_run) ||
           (request->kind_case == WIRE__REQUEST__KIND_MERGE_BRANCH &&
            !request->merge_branch->dry_run) ||
           (request->kind_case == WIRE__REQUEST__KIND_RESTORE && !request->restore->dry_run) ||
           (request->kind_case == WIRE__REQUEST__KIND_UNDO && !request->undo->dry_run);
}

bool service_is_cancellable(const Wire__Request *request) {
    return service_only_reads(request) || service_writes_filesystem(request) ||
           request->kind_case == WIRE__REQUEST__KIND_CHECK;
}
