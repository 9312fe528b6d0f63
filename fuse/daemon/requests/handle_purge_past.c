/* The request of `varve purge --history-only`. */
#include <inttypes.h>

#include "base/size.h"
#include "fs/history/trees.h"
#include "fs/undo/purge_past.h"
#include "fuse/daemon/requests/handlers.h"
#include "table/system_tables.h"

static int send_loss(void *out, const char *path, bool is_directory) {
    (void)is_directory;
    return diff_send(out, &(struct diff_entry){DIFF_CONTENT, path, NULL, S_IFREG});
}

static const char *files_word(uint64_t count) {
    return count == 1 ? "file" : "files";
}

static int report_what_stays(const struct purge_past_result *result, struct reply_stream *out) {
    if (result->spared_bytes > 0 &&
        reply_stream_notice(out,
                            "%s of its past stays for snapshots, for branches, or for times that "
                            "are being read; see 'varve snapshot list' and 'varve branch list'",
                            size_format(result->spared_bytes).text) < 0)
        return vv_error_code(out->err);
    if (result->files_shared == 0) return 0;
    return reply_stream_notice(out,
                               "files that keep their past because they were moved out, or have "
                               "a hard link outside: %" PRIu64 "; name such a file itself",
                               result->files_shared);
}

/* It collects even if nothing was discarded, since an earlier try may have stopped before that. */
static int free_and_report(const struct service *service, const struct purge_past_result *result,
                           uint64_t stored_before, struct reply_stream *out) {
    uint64_t freed = 0;
    if (service_collect(service, stored_before, &freed, out->err) < 0)
        return vv_wrap(out->err, "the history is discarded, but 'varve gc' has yet to free it");
    return reply_stream_notice(out, "discarded %s of history in %" PRIu64 " %s, and freed %s",
                               size_format(result->bytes).text, result->files,
                               files_word(result->files), size_format(freed).text);
}

static int has_had_path(const struct rows *rows, const char *path, vv_error *err) {
    /* Only the present shows what is in a directory without history. */
    const int found = history_path_resolve(rows, path, VARVE_PRESENT, &(struct fs_attr){0}, err);
    return found != 0 ? found : history_path_kinds(rows, path, err);
}

static int check_path(const struct service_fs *tree, const char *path, vv_error *err) {
    tree_list trees = {0};
    int found = trees_list(fs_rows(tree->fs), &trees, err);
    for (size_t i = 0; found == 0 && i < trees.len; i++) {
        found = has_had_path(&trees.at[i].rows, path, err);
        if (found < 0 && tree_is_deleted(&trees.at[i])) found = 0;
    }
    VEC_FREE(&trees);
    if (found != 0) return found;
    char name[FS_MAX_NAME + 1];
    fs_path_take_name(path, name);
    if (fs_name_is_reserved(name))
        return vv_fail(err, -EPERM, "%s only shows other paths; purge one of those", name);
    return service_fail_unknown_path(path, err);
}

int handle_purge_past(const struct service *service, const Wire__PurgePast *asked,
                      struct reply_stream *out) {
    if (service_begin_purge(service, asked->path, out) < 0) return vv_error_code(out->err);
    vv_error refusal;
    if (system_check_unlocked(service->db, "nothing can be purged", &refusal) < 0) {
        if (!asked->dry_run) return vv_fail_as(out->err, &refusal);
        return reply_stream_notice(out, "%s", refusal.msg);
    }
    struct service_fs tree;
    uint64_t stored_before = 0;
    if (service_measure(service, &stored_before, out->err) < 0 ||
        service_open_fs(service, &tree, out->err) < 0)
        return vv_error_code(out->err);
    const struct purge_past_request request = {.path = asked->path,
                                               .preview = asked->dry_run ? send_loss : NULL,
                                               .context = out,
                                               .listener = tree.listener};
    struct purge_past_result result = {0};
    int rc = check_path(&tree, asked->path, out->err);
    if (rc >= 0) rc = purge_past_run(tree.fs, &request, &result, out->err);
    if (service_close_fs(&tree, rc, out->err) < 0 || report_what_stays(&result, out) < 0)
        return vv_error_code(out->err);
    if (!asked->dry_run) return free_and_report(service, &result, stored_before, out);
    return reply_stream_notice(out,
                               "would discard %s of history in %" PRIu64
                               " %s, counted before compression and deduplication",
                               size_format(result.bytes).text, result.files,
                               files_word(result.files));
}
