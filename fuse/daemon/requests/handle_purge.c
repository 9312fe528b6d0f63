/* The request of `varve purge`: erases a path, and sums up where its content still is. */
#include <inttypes.h>
#include <stdlib.h>

#include "fs/history/message_paths.h"
#include "fs/history/paths.h"
#include "fs/undo/purge.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/step_sender.h"
#include "table/system_tables.h"

enum {
    MAX_GROUPS = 8, /* For each kind of holder. Each group is one line of output. */
    HOLDER_KINDS = PURGE_FORMER_PATH + 1,
};

/* A holder is a path that still has some of what was purged. A group is those at or below one path.
 */
struct group {
    char *path;
    uint64_t count;
    int64_t time; /* Of the first. */
};

struct summary {
    struct group groups[MAX_GROUPS + 1];
    size_t len;
    uint64_t others; /* They share no directory with any group, and there was no room for more. */
};

struct report {
    struct reply_stream *out;
    struct summary kinds[HOLDER_KINDS];
};

/* ---- Summing up ---- */

/* The length of the deepest path that both are at or below. */
static size_t common_length(const char *a, const char *b) {
    size_t common = 0;
    for (size_t i = 0;; i++) {
        if ((!a[i] || a[i] == '/') && (!b[i] || b[i] == '/')) common = i;
        if (!a[i] || a[i] != b[i]) return common;
    }
}

/* Merges the two groups that are closest in the tree, or else gives up the last. */
static void shorten(struct summary *s) {
    struct group *kept = NULL;
    struct group *dropped = &s->groups[s->len - 1];
    size_t longest = 0;
    for (struct group *a = s->groups; a < s->groups + s->len; a++) {
        for (struct group *b = s->groups; b < a; b++) {
            const size_t common = common_length(a->path, b->path);
            if (common <= longest) continue;
            longest = common;
            kept = b;
            dropped = a;
        }
    }
    if (kept) kept->path[longest] = '\0';
    *(kept ? &kept->count : &s->others) += dropped->count;
    free(dropped->path);
    *dropped = s->groups[--s->len];
}

static int add_holder(void *context, const struct purge_holder *holder) {
    struct summary *const s = &((struct report *)context)->kinds[holder->kind];
    /* Most holders lie below a merged group, and merging again would compare every pair. */
    for (struct group *g = s->groups; g < s->groups + s->len; g++) {
        if (g->count == 1 || !fs_path_is_within(holder->path, g->path)) continue;
        g->count++;
        return 0;
    }
    char *const path = strdup(holder->path);
    if (!path) return -ENOMEM;
    s->groups[s->len++] = (struct group){path, 1, holder->time};
    if (s->len > MAX_GROUPS) shorten(s);
    return 0;
}

/* Adds each group to a merged one that lies above it. A list that was short enough to need no
 * merging stays complete. */
static void absorb_covered_groups(struct summary *s) {
    for (size_t i = s->len; i-- > 0;) {
        for (struct group *above = s->groups; above < s->groups + s->len; above++) {
            struct group *const below = &s->groups[i];
            if (above == below || above->count == 1 || !fs_path_is_within(below->path, above->path))
                continue;
            above->count += below->count;
            free(below->path);
            *below = s->groups[--s->len];
            break;
        }
    }
}

/* ---- Reporting ---- */

static int report_holder(struct reply_stream *out, const struct purge_holder *holder) {
    if (holder->kind == PURGE_FORMER_PATH) {
        return reply_stream_notice(out,
                                   "it was also '%s', whose other versions stay; purge that too",
                                   message_path_in(NULL, holder->path).text);
    }
    const char *const what = holder->kind == PURGE_SAME_FILE ? "is the same file, moved or linked"
                                                             : "holds some of the same content";
    if (holder->time == VARVE_PRESENT) {
        return reply_stream_notice(out, "'%s' still %s; purge it too",
                                   message_path_in(NULL, holder->path).text, what);
    }
    char time[TIME_TEXT_SIZE];
    time_format(holder->time, time);
    return reply_stream_notice(out, "'%s', as of %s, still %s; purge it too",
                               message_path_in(NULL, holder->path).text, time, what);
}

static int compare_groups(const void *a, const void *b) {
    return strcmp(((const struct group *)a)->path, ((const struct group *)b)->path);
}

static int report_summary(struct reply_stream *out, enum purge_holder_kind kind,
                          struct summary *s) {
    static const char *const descriptions[HOLDER_KINDS] = {
        [PURGE_SAME_FILE] = "the same files, moved or linked",
        [PURGE_SAME_CONTENT] = "some of the same content",
        [PURGE_FORMER_PATH] = "other versions of the same files",
    };
    const char *const description = descriptions[kind];
    absorb_covered_groups(s);
    qsort(s->groups, s->len, sizeof *s->groups, compare_groups);
    int rc = 0;
    for (const struct group *g = s->groups; rc == 0 && g < s->groups + s->len; g++) {
        rc = g->count == 1 ? report_holder(out, &(struct purge_holder){kind, g->path, g->time})
                           : reply_stream_notice(
                                 out, "%" PRIu64 " paths in '%s' still have %s, now or in the past",
                                 g->count, message_path_in(NULL, g->path).text, description);
    }
    if (rc < 0 || s->others == 0) return rc;
    return reply_stream_notice(out, "other paths that still have %s: %" PRIu64, description,
                               s->others);
}

static int report_count(struct reply_stream *out, const char *what, uint64_t count,
                        const char *advice) {
    return count == 0 ? 0 : reply_stream_notice(out, "%s: %" PRIu64 "; %s", what, count, advice);
}

static int report_what_stays(struct report *report, const struct purge_result *result) {
    struct reply_stream *const out = report->out;
    for (int kind = 0; kind < HOLDER_KINDS; kind++) {
        if (report_summary(out, (enum purge_holder_kind)kind, &report->kinds[kind]) < 0)
            return vv_error_code(out->err);
    }
    if (report_count(
            out, "deleted files that stay because they are open, and may be from this path",
            result->open_deleted,
            "'lsof +L1' lists them, and the next purge erases those that are closed") < 0 ||
        report_count(out, "erased files that are open for reading and writing", result->open_erased,
                     "their programs can read what the kernel has cached until they close them") <
            0 ||
        report_count(out, "copies of damaged files that a repair set aside", result->set_aside,
                     "they may hold it too, so delete the store's aside.* files") < 0) {
        return vv_error_code(out->err);
    }
    return report_count(out, "erased names that stay in the store's file 'losses'",
                        result->names_in_losses, "they mark where a repair found damage");
}

static void report_free(struct report *report) {
    for (struct summary *s = report->kinds; s < report->kinds + HOLDER_KINDS; s++)
        while (s->len > 0) free(s->groups[--s->len].path);
}

/* ---- The request ---- */

static int send_loss(void *context, const char *path, bool is_directory) {
    const struct diff_entry line = {DIFF_DELETED, path, NULL, is_directory ? S_IFDIR : S_IFREG};
    return diff_send(((struct report *)context)->out, &line);
}

static int send_holder(void *context, const struct purge_holder *holder) {
    return report_holder(((struct report *)context)->out, holder);
}

/* A path that only a directory's earlier name led to is real, but all of it belongs elsewhere. */
static int fail_for_nothing_erased(const struct service *service, const char *path, vv_error *err) {
    struct rows rows;
    if (service_read_rows(service, &rows, err) < 0 || service_require_path(&rows, path, err) < 0)
        return vv_error_code(err);
    return vv_fail(err, -ENOENT,
                   "nothing can be erased at '%s', since what it held went along with a directory "
                   "that was renamed; purge the later path",
                   message_path(path).text);
}

int handle_purge(const struct service *service, const Wire__Request *asked,
                 struct reply_stream *out) {
    const bool is_dry_run = asked->kind_case == WIRE__REQUEST__KIND_PURGE_DRY_RUN;
    const char *const path = is_dry_run ? asked->purge_dry_run : asked->purge;
    if (service_begin_purge(service, path, out) < 0) return vv_error_code(out->err);
    /* The store would refuse too, but only after the path had been removed from the present. */
    vv_error refusal;
    if (system_check_unlocked(service->db, "nothing can be purged", &refusal) < 0) {
        if (!is_dry_run) return vv_fail_as(out->err, &refusal);
        if (reply_stream_notice(out, "%s", refusal.msg) < 0) return vv_error_code(out->err);
    }
    struct service_fs tree;
    if (service_open_fs(service, &tree, out->err) < 0) return vv_error_code(out->err);
    struct report report = {.out = out};
    struct step_sender sender;
    const struct purge_request request = {
        .path = path,
        .visit = asked->purge_lists_all ? send_holder : add_holder,
        .context = &report,
        .listener = tree.listener,
        .preview = is_dry_run ? send_loss : NULL,
        .delegate = step_sender_delegate(&sender, service, out),
    };
    struct purge_result result;
    int rc = service_close_fs(&tree, purge_run(tree.fs, &request, &result, out->err), out->err);
    if (rc == 0) rc = report_what_stays(&report, &result);
    report_free(&report);
    if (rc < 0) return rc;
    if (result.inodes == 0 && result.names == 0) {
        /* A mistyped path must not pass for a secret that is gone. */
        if (!result.is_without_history) return fail_for_nothing_erased(service, path, out->err);
        return reply_stream_notice(
            out,
            "'%s' is not there, and has no history; all that was deleted from "
            "directories without history%s %s erased",
            message_path(path).text, result.open_deleted ? ", and is not open," : "",
            is_dry_run ? "would be" : "is now");
    }
    if (is_dry_run) return 0;
    return reply_stream_notice(out, "erased %" PRIu64 " %s and %" PRIu64 " %s", result.inodes,
                               result.inodes == 1 ? "file" : "files", result.names,
                               result.names == 1 ? "name" : "names");
}
