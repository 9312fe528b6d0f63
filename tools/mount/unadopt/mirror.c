#include "tools/mount/unadopt/mirror.h"

#include <fcntl.h>

#include "tools/extract/attributes.h"
#include "tools/mount/adopt/pass.h"

enum {
    MAX_WRITTEN = 1 << 20 /* Bounds the memory. Beyond it, the next pass compares every file. */
};

struct updating {
    const struct mirror *last;
    struct extraction extraction;
    struct pass *pass;
    const struct extracted *file;
    struct id_map written;
    bool wrote_many;
    vv_error difference; /* The first, if its code is set. */
};

static int compare(void *context, const struct original *copy, vv_error *err) {
    const struct updating *const u = context;
    const struct extracted *const file = u->file;
    int rc = 0;
    if (file->is_unchanged && !id_map_get(&u->last->written, file->attr.id)) {
        rc = verify_all_but_content(u->pass, copy, &file->attr, err);
    } else {
        /* So that the comparison reads the disk and not the cache. */
        if (S_ISREG(copy->st.st_mode)) (void)posix_fadvise(copy->fd, 0, 0, POSIX_FADV_DONTNEED);
        rc = verify_file(u->pass, copy, &file->attr, err);
    }
    /* Reading a symlink moves its access time, which is not compared. */
    if (rc == 0 &&
        (S_ISLNK(copy->st.st_mode) || !same_timespec(copy->st.st_atim, file->attr.atime)))
        (void)attributes_set_times(file);
    return rc;
}

static int check(void *context, const struct extracted *file, vv_error *err) {
    struct updating *const u = context;
    u->file = file;
    const int rc = original_visit_at(file->dir_fd, file->name, compare, u, err);
    if (rc != -EAGAIN) return rc < 0 ? rc : 1;
    if (!u->difference.code) {
        u->difference = *err;
        vv_error_prefix(&u->difference, "%s", kept_walk_path(&u->extraction.source).text);
    }
    u->wrote_many |= u->written.len == MAX_WRITTEN;
    return u->wrote_many ? 0 : id_map_set(&u->written, file->attr.id, true, err);
}

static int extract(struct updating *u, struct varve *db, vv_error *err) {
    const struct mirror *const m = u->last;
    struct rows rows;
    struct fs_attr root;
    int found = rows_find(db, &rows, err);
    if (found > 0) found = rows_get_attr(&rows, fs_live(FS_ROOT_ID), &root, err);
    if (found <= 0) return found ? found : vv_fail(err, -EBADMSG, "the root directory is missing");
    u->pass = pass_new(&rows, m->target);
    if (!u->pass) return vv_fail_memory(err);
    u->pass->ignores_labels = true;
    u->extraction = (struct extraction){
        .source = {.rows = &rows, .as_of = VARVE_PRESENT, .shown_top = m->target->path},
        .target = m->target,
        .staging = m->staging,
        .is_exact = true,
        .drops_privileges = m->drops_privileges,
        .check = check,
        .context = u,
        .since = m->wrote_many ? 0 : m->began_at};
    const char *const activity = m->began_at ? "verifying" : "copying";
    const int rc = extraction_run(&u->extraction, &root, STAGING_COPY, activity, err);
    pass_free(u->pass);
    return rc;
}

static int fail_to_verify(const struct updating *u, vv_error *err) {
    return vv_fail(err, -EIO, "%s, so the disk does not keep what is written to it",
                   u->difference.code ? u->difference.msg : "the copy has other names or links");
}

int mirror_update(struct mirror *m, struct varve *db, vv_error *err) {
    const int64_t began_at = varve_last_commit(db);
    if (began_at < m->began_at) m->began_at = 0; /* An older store has taken its place. */
    struct updating u = {.last = m};
    int rc = extract(&u, db, err);
    const bool is_clean = u.extraction.changes == 0;
    if (rc == 0 && !is_clean && m->began_at && m->began_at == varve_last_commit(db))
        rc = fail_to_verify(&u, err);
    if (rc == 0) rc = staging_sync(m->staging, err);
    id_map_free(&m->written);
    m->written = u.written;
    m->wrote_many = u.wrote_many;
    m->began_at = rc == 0 ? began_at : 0;
    m->was_clean = rc == 0 && is_clean;
    m->amount = u.extraction.amount;
    return rc;
}

bool mirror_is_current(const struct mirror *m, struct varve *db) {
    return m->was_clean && m->began_at == varve_last_commit(db);
}

void mirror_free(struct mirror *m) {
    id_map_free(&m->written);
}
