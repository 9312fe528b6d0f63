/* The requests of `varve branch create`, `list` and `delete`. */
#include <inttypes.h>

#include "fs/core/branches.h"
#include "fs/merge/branch_diff.h"
#include "fs/undo/merge_records.h"
#include "fs/undo/new_branch.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/user_time.h"
#include "fuse/kernel/mounts.h"
#include "table/clone_sizes.h"

static Wire__Branch describe(const struct fs_branch_info *info) {
    return *WIRE_NEW(branch, .name = wire_string(info->name), .parent = wire_string(info->parent),
                     .forked = info->forked);
}

/* ---- create ---- */

static int send_created(struct fs *any, const char *name, struct reply_stream *out) {
    struct rows rows;
    struct fs_branch_info info;
    if (branch_rows_open(fs_rows(any), name, &rows, out->err) < 0) return vv_error_code(out->err);
    (void)branch_describe(rows.table, &info);
    Wire__Branch branch = describe(&info);
    return reply_stream_add(out, WIRE_REPLY(BRANCH, .branch = &branch));
}

static bool is_past(const Wire__When *when) {
    return when && (when->kind_case != WIRE__WHEN__KIND_AGE || when->age != 0 ||
                    !time_is_reserved(when->text));
}

static int create(struct fs *parent, const Wire__CreateBranch *request, vv_error *err) {
    const struct rows *const rows = fs_rows(parent);
    struct pinned_time at = {.time = VARVE_PRESENT};
    if (is_past(request->when) && user_time_pin_for_table(rows->db, rows->table, request->when,
                                                          "name one of those", &at, err) < 0)
        return vv_error_code(err);
    const int rc = new_branch(parent, request->name, at.time, err);
    varve_unpin(at.pin);
    if (rc == -EMLINK)
        return vv_fail(err, rc, "branches nest at most %d deep", VARVE_MAX_CLONE_DEPTH);
    return fs_is_unwritable(rc) ? vv_wrap(err, "cannot make branch '%s'", request->name) : rc;
}

int handle_create_branch(const struct service *service, const Wire__CreateBranch *request,
                         struct reply_stream *out) {
    struct service_fs parent;
    if (branch_check_name(request->name, out->err) < 0 ||
        service_open_fs(service, &parent, out->err) < 0)
        return vv_error_code(out->err);
    int rc = create(parent.fs, request, out->err);
    if (rc == 0) rc = send_created(parent.fs, request->name, out);
    return service_close_fs(&parent, rc, out->err);
}

/* ---- list ---- */

struct listing {
    VEC(Wire__Branch) branches; /* In order of name. */
};

static int add_branch(void *context, const struct fs_branch_info *info, vv_error *err) {
    struct listing *const l = context;
    return VEC_PUSH(&l->branches, describe(info)) ? 0 : vv_fail_memory(err);
}

static int compare_names(const void *name, const void *branch) {
    return strcmp(name, ((const Wire__Branch *)branch)->name);
}

static int add_size(void *context, const struct clone_size *size) {
    const struct listing *const l = context;
    const size_t prefix_len = strlen(BRANCH_TABLE_PREFIX);
    if (strncmp(size->table, BRANCH_TABLE_PREFIX, prefix_len) != 0) return 0;
    Wire__Branch *const branch = bsearch(size->table + prefix_len, l->branches.at, l->branches.len,
                                         sizeof *branch, compare_names);
    if (!branch) return 0;
    branch->has_changed_bytes = branch->has_own_bytes = true;
    branch->changed_bytes = size->changed_bytes;
    branch->own_bytes = size->exclusive_bytes;
    return 0;
}

int handle_list_branches(const struct service *service, struct reply_stream *out) {
    /* The commit fails on a full disk, which is a likely place to want the sizes. */
    (void)service_commit(service, &(vv_error){0});
    struct listing l = {0};
    int rc = branch_rows_list(service->db, add_branch, &l, out->err);
    if (rc == 0 && l.branches.len > 0) rc = clone_sizes_visit(service->db, add_size, &l, out->err);
    for (size_t i = 0; rc == 0 && i < l.branches.len; i++)
        rc = reply_stream_put(out, WIRE_REPLY(BRANCH, .branch = &l.branches.at[i]));
    VEC_FREE(&l.branches);
    return rc;
}

/* ---- delete ---- */

static int refuse_running(void *branch, const struct run *run, vv_error *err) {
    if (!run_is_of_tree(run, fs_rows(branch)) || !run_is_supervised(run)) return 0;
    return vv_fail(err, -EBUSY, "branch '%s' is in use: run %" PRIu32 " (%s) has not ended",
                   run->branch, run->number, *run->name ? run->name : run->program);
}

static int check_unused(const struct service *service, struct fs *branch, vv_error *err) {
    struct actor_rows actors;
    if (actor_rows_find(fs_rows(branch)->db, &actors, err) < 0 ||
        actor_rows_list_runs(&actors, refuse_running, branch, err) < 0)
        return vv_error_code(err);
    return service->mounts ? mounts_check_branch_unused(service->mounts, branch, err) : 0;
}

static int check_merged(struct fs *branch, vv_error *err) {
    struct unmerged u;
    if (branch_count_unmerged(fs_rows(branch), &u, err) < 0) return vv_error_code(err);
    if (unmerged_is_any(&u))
        return vv_fail(err, -EBUSY,
                       "branch '%s' has changes that are not merged (%" PRIu64 " added, %" PRIu64
                       " changed, %" PRIu64 " deleted)",
                       fs_branch_name(branch), u.added, u.changed, u.deleted);
    if (!u.has_ignored) return 0;
    return vv_fail(
        err, -EBUSY,
        "branch '%s' has changes in ignored directories, which no merge takes, and no others",
        fs_branch_name(branch));
}

struct deletion {
    const struct service *service;
    bool is_dispensable;
};

static int check_dispensable(void *context, struct fs *branch, vv_error *err) {
    struct deletion *const d = context;
    d->is_dispensable =
        check_unused(d->service, branch, err) == 0 && check_merged(branch, err) == 0;
    return d->is_dispensable ? 0 : vv_error_code(err);
}

static int delete_branch(const struct service *service, struct fs *branch, bool is_forced,
                         struct reply_stream *out) {
    vv_error *const err = out->err;
    const char *const name = fs_branch_name(branch);
    struct deletion d = {.service = service, .is_dispensable = is_forced};
    /* A caller that would be refused anyway is not first told to add --yes. */
    if (fs_branch_check_childless(branch, name, err) < 0)
        return vv_wrap(err, "cannot delete branch '%s'", name);
    const int rc = is_forced ? fs_branch_delete(branch, name, err)
                             : fs_branch_delete_if(branch, check_dispensable, &d, err);
    if (rc < 0 && d.is_dispensable) return vv_wrap(err, "cannot delete branch '%s'", name);
    if (rc < 0) {
        const vv_error cause = *err;
        return vv_fail(err, cause.code, "%s; add --yes to delete it all the same", cause.msg);
    }
    if (service->mounts) mounts_branch_deleted(service->mounts, branch);
    if (merge_records_sweep(service->db, err) < 0)
        return vv_wrap(err, "branch '%s' is deleted, but its snapshots stay until 'varve gc'",
                       name);
    return 0;
}

int handle_delete_branch(const struct service *service, const Wire__DeleteBranch *request,
                         struct reply_stream *out) {
    struct service doomed;
    struct service_fs branch;
    if (service_enter_tree(service, request->name, &doomed, out->err) < 0)
        return vv_error_code(out->err);
    int rc = service_open_fs(&doomed, &branch, out->err);
    if (rc == 0)
        rc = service_close_fs(&branch, delete_branch(service, branch.fs, request->force, out),
                              out->err);
    service_leave_tree(&doomed);
    return rc;
}
