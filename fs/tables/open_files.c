#include "fs/tables/open_files.h"

#include <fcntl.h>

#include "fs/tables/keys.h"

static struct table_file *file_in_path(struct link *link) {
    return VV_CONTAINER(link, struct table_file, in_path);
}

struct open_files open_files_summary(const struct resolved_path *cell, struct caller caller) {
    struct open_files open = {0};
    struct link *const files = &cell->path->files;
    pthread_mutex_lock(&cell->at.tables->mu);
    for (struct link *at = files->next; at != files; at = at->next) {
        const struct table_file *const f = file_in_path(at);
        const bool has_buffer = f->is_changed && f->state == FILE_NAMED;
        const bool is_callers = has_buffer && f->opener.thread == caller.thread;
        if (is_callers || !open.has_callers_buffer) open.size = f->size;
        open.is_open = true;
        open.has_buffer |= has_buffer;
        open.has_callers_buffer |= is_callers;
    }
    pthread_mutex_unlock(&cell->at.tables->mu);
    return open;
}

int resolved_path_describe(const struct resolved_path *s, struct caller caller, struct node *out) {
    *out = location_node(&s->at, s->path);
    if (level_type(s->at.level) != S_IFREG) return 0;
    struct cell_info info = {0};
    /* Open files first and the store second. Otherwise a file that is being put could be missed in
     * both. */
    const struct open_files open = open_files_summary(s, caller);
    const int found = value_describe(&s->at, &info);
    if (found < 0) return found;
    if (!found && !open.has_buffer) return -ENOENT;
    if (location_check_put(&s->at, caller, info.put_id.committed) < 0) return -EACCES;
    const int64_t time = found ? info.put_id.committed : varve_now(s->at.tables->db);
    out->attr.atime = out->attr.mtime = out->attr.ctime = node_synthetic_attr(0, time).mtime;
    out->attr.size = open.has_callers_buffer ? open.size : info.size;
    out->attr.pages = (out->attr.size + FS_PAGE_BYTES - 1) / FS_PAGE_BYTES;
    return 0;
}

void open_files_detach(const struct resolved_path *cell, enum file_state state) {
    struct link *const files = &cell->path->files;
    pthread_mutex_lock(&cell->at.tables->mu);
    for (struct link *at = files->next; at != files; at = at->next)
        if (file_in_path(at)->state == FILE_NAMED) file_in_path(at)->state = state;
    pthread_mutex_unlock(&cell->at.tables->mu);
}

void resolved_path_vacate(const struct resolved_path *cell, struct caller caller) {
    open_files_detach(cell, FILE_UNLINKED);
    struct table_location family = cell->at;
    family.level = LEVEL_FAMILY;
    if (keys_exist(&family, cell->path->parent, location_visibility(&family, caller, R_OK)) <= 0)
        resolved_path_keep_parents(cell, true);
}

void open_files_discard(struct table_file *f) {
    struct tables *const t = f->resolved.at.tables;
    pthread_mutex_lock(&t->mu);
    list_remove(&f->in_tables);
    list_remove(&f->in_path);
    pthread_mutex_unlock(&t->mu);
    held_times_unref(f->hold);
    table_file_free(f);
}

void open_files_abandon(struct tables *t) {
    for (struct link *at = t->files.next, *next; at != &t->files; at = next) {
        next = at->next;
        open_files_discard(VV_CONTAINER(at, struct table_file, in_tables));
    }
}

void table_file_close(struct table_file *f) {
    table_file_put_last(f);
    open_files_discard(f);
}

int open_files_add(struct resolved_path s, struct caller caller, int flags,
                   struct table_file **out) {
    struct tables *const t = s.at.tables;
    struct table_file *f = NULL;
    const int rc = table_file_new(s, caller, flags, open_files_summary(&s, caller).has_buffer, &f);
    if (rc < 0) return rc;
    f->hold = held_times_ref(t->held_times, caller.thread, s.at.origin.time);
    pthread_mutex_lock(&t->mu);
    list_append(&t->files, &f->in_tables);
    list_append(&s.path->files, &f->in_path);
    pthread_mutex_unlock(&t->mu);
    *out = f;
    return 0;
}

int table_file_open(struct tables *t, struct caller caller, uint64_t id, int flags,
                    struct table_file **out) {
    struct resolved_path s;
    const int rc = resolved_path_of_node(t, id, &s);
    return rc < 0 ? rc : open_files_add(s, caller, flags & ~O_CREAT, out);
}

/* Threads outside our pid namespace all have the id 0. Among their files, one that appends is
 * unlikely to be the one that is being opened with O_TRUNC. */
static bool is_being_opened_by(const struct table_file *f, struct caller caller) {
    return f->is_opening && f->opener.thread == caller.thread &&
           (caller.thread != 0 || !(f->flags & O_APPEND));
}

/* Returns 1 if it has emptied one. Such a file is idle, so this waits for nothing. */
static int empty_opening_file(const struct resolved_path *cell, struct caller caller) {
    struct link *const files = &cell->path->files;
    int rc = 0;
    pthread_mutex_lock(&cell->at.tables->mu);
    for (struct link *at = files->prev; rc == 0 && at != files; at = at->prev)
        if (is_being_opened_by(file_in_path(at), caller) &&
            (rc = table_file_truncate(file_in_path(at), 0)) == 0)
            rc = 1;
    pthread_mutex_unlock(&cell->at.tables->mu);
    return rc;
}

int tables_truncate(struct tables *t, struct caller caller, uint64_t id, uint64_t size) {
    struct resolved_path s;
    int rc = resolved_path_of_node(t, id, &s);
    if (rc == 0 && size == 0) rc = empty_opening_file(&s, caller);
    if (rc != 0) {
        path_release(s.path);
        return VV_MIN(rc, 0);
    }
    struct table_file *f = NULL;
    if ((rc = open_files_add(s, caller, O_WRONLY, &f)) != 0) return rc;
    rc = table_file_truncate(f, size);
    if (rc == 0) rc = table_file_put(f);
    open_files_discard(f);
    return rc;
}
