#include "tools/history/run_conclusion.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "rpc/mount_proof.h"
#include "tools/history/shown_paths.h"

static uint64_t total_of(const struct run_summary *s) {
    return s->created + s->changed + s->renamed + s->deleted;
}

static int print_line(struct shown_paths *paths, const struct run_summary_line *line,
                      vv_error *err) {
    printf("  %c ", line->letter);
    if (*line->old_path) {
        if (shown_path_print(paths, line->old_path, line->is_directory, err) < 0)
            return vv_error_code(err);
        fputs(" -> ", stdout);
    }
    if (shown_path_print(paths, line->path, line->is_directory, err) < 0) return vv_error_code(err);
    if (line->inside > 0) printf(" (%" PRIu64 " inside)", line->inside);
    putchar('\n');
    return 0;
}

static int print_summary(struct shown_paths *paths, uint32_t number, const char *when,
                         const struct run_summary *s, vv_error *err) {
    if (total_of(s) == 0) return 0;
    printf("varve: run %" PRIu32 "%s: %" PRIu64 " created, %" PRIu64 " changed, %" PRIu64
           " renamed, %" PRIu64 " deleted\n",
           number, when, s->created, s->changed, s->renamed, s->deleted);
    for (size_t i = 0; i < VV_COUNT(s->lines) && s->lines[i].letter; i++)
        if (print_line(paths, &s->lines[i], err) < 0) return vv_error_code(err);
    if (s->unlisted > 0) printf("  and %" PRIu64 " more\n", s->unlisted);
    return 0;
}

static int print_changes(const struct run_mount *mount, uint32_t number, const struct run_end *end,
                         const char *working_dir, vv_error *err) {
    struct shown_paths paths = {
        .top = "", .absolute_top = mount->dir, .are_quoted = isatty(STDOUT_FILENO)};
    snprintf(paths.working_dir, sizeof paths.working_dir, "%s", working_dir);
    int rc = print_summary(&paths, number, "", &end->summary, err);
    if (rc == 0 && total_of(&end->summary) == 0 && !end->left_no_history) {
        printf("varve: run %" PRIu32 " changed nothing%s in ", number,
               end->is_other_user   ? " that you can see"
               : end->is_remembered ? ""
                                    : " that keeps history");
        rc = output_line("", mount->dir, err);
    }
    if (rc == 0)
        rc = print_summary(&paths, number, ", after its command had exited", &end->after_exit, err);
    shown_paths_free(&paths);
    return rc;
}

static void print_undo_command(const char *dir, uint32_t number, const struct run_end *end) {
    vv_error ignored;
    const bool may_undo = !end->is_other_user || getxattr(dir, SOCKET_XATTR, NULL, 0) >= 0;
    printf("varve: %s: varve undo",
           may_undo ? "to undo it" : "the mount's owner or root can undo it");
    (void)output_shell_word(dir, &ignored);
    printf(" --run %" PRIu32 "\n", number);
}

static void print_branch_command(const struct run_branch *branch, const char *purpose,
                                 const char *verb) {
    vv_error ignored;
    printf("varve: %s: varve branch %s", purpose, verb);
    (void)output_shell_word(branch->project, &ignored);
    (void)output_shell_word(branch->name, &ignored);
    putchar('\n');
}

void run_conclude(const struct run_mount *mount, const struct run_begin *begin,
                  const struct run_outcome *outcome, const char *working_dir,
                  const struct run_branch *branch) {
    /* Standard output is the command's alone, and its reader need not wait for the summary. */
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
    struct run_end end = {.tag = begin->tag, .status = outcome->status, .wants_summary = true};
    vv_error err;
    int rc = run_mount_end(mount, &end, &err);
    if (rc == 0) rc = print_changes(mount, begin->number, &end, working_dir, &err);
    if (rc < 0)
        output_notice("cannot %s run %" PRIu32 ": %s",
                      end.has_ended ? "summarize" : "record the end of", begin->number, err.msg);
    if (end.left_no_history)
        printf("varve: run %" PRIu32 " changed files in directories without history; those changes "
               "are not listed, and cannot be undone\n",
               begin->number);
    if (outcome->has_survivors || total_of(&end.after_exit) > 0)
        printf("varve: %s; undo takes their later changes only with --after-exit\n",
               outcome->has_survivors ? "some of its processes are still running"
                                      : "some of its processes outlived the command");
    const bool may_have_changed = rc < 0 || total_of(&end.summary) > 0;
    if (may_have_changed && branch && end.is_other_user) {
        print_branch_command(branch, "the mount's owner or root can merge the branch", "merge");
    } else if (may_have_changed && branch) {
        print_branch_command(branch, "to see the branch's changes", "diff");
        print_branch_command(branch, "to merge them", "merge");
    }
    if (may_have_changed)
        print_undo_command(branch ? branch->root : mount->dir, begin->number, &end);
    (void)fflush(stdout);
    clearerr(stdout);
}
