#include "tools/mount/adopt/survey.h"

#include <fcntl.h>
#include <signal.h>
#include <xxhash.h>

#include "fs/views/node.h"
#include "tools/common/processes.h"
#include "tools/mount/adopt/original.h"
#include "tools/mount/adopt/xattrs.h"

struct surveying {
    struct progress progress;
    struct globs ignored;
    bool is_accounted_for; /* The walk is below a directory that is ignored, or counted as
                              generated. */
    struct survey found;
};

static bool is_privileged(mode_t mode) {
    return S_ISCHR(mode) || S_ISBLK(mode) || (S_ISREG(mode) && mode & (S_ISUID | S_ISGID));
}

static uint64_t fingerprint_of(const struct original *file) {
    const struct stat *const st = &file->st;
    /* Setting the folder aside moves its own ctime. */
    const struct timespec changed = file->parent ? st->st_ctim : (struct timespec){0};
    const int64_t facts[] = {(int64_t)st->st_ino, st->st_mode,    st->st_uid,
                             st->st_gid,          st->st_size,    st->st_mtim.tv_sec,
                             st->st_mtim.tv_nsec, changed.tv_sec, changed.tv_nsec};
    const char *const name = file->parent ? file->name : "";
    return XXH3_64bits_withSeed(facts, sizeof facts, XXH3_64bits(name, strlen(name)));
}

/* A writer would go on writing to the original. The kernel refuses a read lease while a file has a
 * writer or a shared mapping. Only root can test other users' files this way. */
static bool is_open_for_writing(const struct original *file) {
    if (fcntl(file->fd, F_SETLEASE, F_RDLCK) < 0) return errno == EAGAIN;
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
    return false;
}

static original_visitor survey_file;

static int survey_directory(struct surveying *s, const struct original *dir, vv_error *err) {
    if (s->is_accounted_for || !dir->parent)
        return original_visit_children(dir, survey_file, s, err);
    const bool is_ignored = globs_match(s->ignored, dir->name);
    struct generated_count *const count =
        is_ignored ? NULL : generated_find(&s->found.generated, dir->name);
    const struct amount before = s->progress.done;
    s->is_accounted_for = is_ignored || count;
    const int rc = original_visit_children(dir, survey_file, s, err);
    s->is_accounted_for = false;
    if (!count) return rc;
    count->directories++;
    count->amount.items += s->progress.done.items - before.items;
    count->amount.bytes += s->progress.done.bytes - before.bytes;
    return rc;
}

static int survey_file(void *context, const struct original *file, vv_error *err) {
    struct surveying *const s = context;
    if (file->parent && !file->parent->parent &&
        (fs_name_is_reserved(file->name) || strcmp(file->name, VARVE_DIR_NAME) == 0)) {
        return original_fail(file, err, -EPERM, "varve reserves this name in its root; rename it");
    }
    if (S_ISREG(file->st.st_mode) && is_open_for_writing(file)) {
        return original_fail(file, err, -EAGAIN, "is open for writing");
    }
    if (xattrs_survey(file, err) < 0) return vv_error_code(err);
    s->found.fingerprint += fingerprint_of(file); /* A sum, since listings have no fixed order. */
    s->found.has_privileged_files |= is_privileged(file->st.st_mode);
    progress_finish_item(&s->progress, original_bytes(file));
    return S_ISDIR(file->st.st_mode) ? survey_directory(s, file, err) : 0;
}

int survey_folder(const char *path, struct globs ignored, struct survey *out, vv_error *err) {
    const pid_t inside = processes_find_working_in(path);
    if (inside) {
        return vv_fail(err, -EBUSY,
                       "%s works in the folder, and would go on writing to the original; stop it "
                       "or have it leave, and run this again",
                       process_name(inside).text);
    }
    struct surveying s = {.ignored = ignored};
    progress_start_counting(&s.progress, "looking", "files", (struct amount){0});
    void (*const handler)(int) = signal(SIGIO, SIG_IGN); /* Comes if a lease is broken. */
    const int rc = original_visit_folder(path, survey_file, &s, err);
    signal(SIGIO, handler);
    progress_end(&s.progress);
    s.found.amount = s.progress.done;
    if (rc == 0) *out = s.found;
    return rc;
}
