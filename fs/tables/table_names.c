/* The changes to names in .tables: rename, mkdir, rmdir, unlink and create. */
#include <fcntl.h>

#include "fs/tables/cell_value.h"
#include "fs/tables/keys.h"
#include "fs/tables/open_files.h"

/* ---- Moving cells ---- */

/* Moving a cell: a put and a delete, on condition that neither end has changed meanwhile. */

struct move {
    const struct table_location *from;
    const struct table_location *to;
    struct varve_batch *batch;
    struct cell_info target;
    bool keeps_source;
};

static void put_copy(const struct move *m, const struct varve_cell *cell, int64_t version) {
    if (cell->is_blob)
        varve_put_reference(m->batch, m->to->table, &m->to->column, version, &cell->blob);
    else
        varve_put(m->batch, m->to->table, &m->to->column, version, cell->value);
}

/* As varve_set chooses it. */
static int64_t next_version(const struct move *m) {
    const int64_t automatic =
        automatic_version(varve_now(m->to->tables->db), location_family(m->to)->version_unit);
    const struct put_id last = m->target.put_id;
    return last.committed != 0 && last.version > automatic ? last.version : VARVE_AUTO_VERSION;
}

/* Versions follow the name, as a file's do, so `sed -i` adds one. A new name takes them all. */
static int add_puts(const struct move *m, vv_error *err) {
    const bool is_new = m->target.put_id.committed == 0;
    const struct varve_family *const family = location_family(m->to);
    const bool keeps_numbers =
        is_new && location_family(m->from)->version_unit == family->version_unit;
    struct varve_query query = keys_query(m->from, UINT64_MAX);
    query.lengths_only = false;
    query.versions = is_new ? VARVE_ALL_VERSIONS : 1;
    struct varve_scan *scan = NULL;
    if (varve_scan_open(m->from->table, &query, &scan, err) < 0) return vv_error_code(err);
    struct varve_cell cell;
    int rc;
    uint64_t count = 0;
    while ((rc = varve_scan_next(scan, &cell, err)) > 0) {
        if (count++ == 0)
            varve_require_commit(m->batch, m->from->table, &m->from->column, cell.committed);
        if (count > (keeps_numbers ? family->versions : 1)) {
            rc = vv_fail(err, -EPERM, "the move would drop versions");
            break;
        }
        put_copy(m, &cell, keeps_numbers ? cell.version : next_version(m));
    }
    varve_scan_close(scan);
    return rc < 0 ? rc : count > 0;
}

/* -ECANCELED asks for another try. */
static int try_move(struct move *m, bool may_replace) {
    m->target = (struct cell_info){0};
    int rc = value_describe(m->to, &m->target);
    if (rc < 0 || (rc > 0 && !may_replace)) return rc < 0 ? rc : -EEXIST;
    vv_error err;
    rc = add_puts(m, &err);
    if (rc == 0 || rc == -EPERM) return rc == 0 ? -ENOENT : rc;
    if (rc > 0) {
        varve_require_commit(m->batch, m->to->table, &m->to->column, m->target.put_id.committed);
        if (!m->keeps_source) varve_delete_column(m->batch, m->from->table, &m->from->column);
        rc = varve_batch_commit(m->batch, NULL, &err);
    }
    if (rc == -E2BIG || rc == -EFBIG) return -EFBIG;
    return rc == 0 || rc == -ECANCELED ? rc : location_fault(m->to, &err);
}

static bool is_same_column(const struct table_location *a, const struct table_location *b) {
    return a->table == b->table && a->column.family == b->column.family &&
           slice_equal(a->column.row, b->column.row) &&
           slice_equal(a->column.qualifier, b->column.qualifier);
}

static int run_move(struct move *m, bool may_replace) {
    struct tables *const t = m->from->tables;
    vv_error err;
    if (varve_batch_new(t->db, &m->batch, &err) < 0) return location_fault(m->to, &err);
    int rc = -ECANCELED;
    pthread_mutex_lock(&t->bulk_mu);
    while (rc == -ECANCELED) rc = try_move(m, may_replace);
    pthread_mutex_unlock(&t->bulk_mu);
    varve_batch_free(m->batch);
    return rc;
}

/* A backup's name is the cell's with something after it, such as ~ or .bak. */
static void note_backup(const struct resolved_path *from, const struct resolved_path *to,
                        struct caller caller) {
    const bool is_backup = location_family(&from->at)->versions > 1 &&
                           from->path->parent == to->path->parent &&
                           slice_starts_with(to->at.column.qualifier, from->at.column.qualifier);
    pthread_mutex_lock(&from->at.tables->mu);
    from->path->backup_id = is_backup ? to->path->id : 0;
    from->path->backup_thread = caller.thread;
    pthread_mutex_unlock(&from->at.tables->mu);
}

/* Editors save by moving `name` to `name~`, writing `name` anew and removing `name~`, which would
 * take every older version with it. So when the thread that moved a cell aside is about to make it
 * again, this copies the versions back. Returns 1 if it did, and so made the cell. */
static int restore_versions(const struct resolved_path *cell, struct caller caller) {
    struct tables *const t = cell->at.tables;
    pthread_mutex_lock(&t->mu);
    const uint64_t id = cell->path->backup_thread == caller.thread ? cell->path->backup_id : 0;
    cell->path->backup_id = 0;
    pthread_mutex_unlock(&t->mu);
    struct resolved_path backup;
    if (id == 0 || resolved_path_of_node(t, id, &backup) < 0) return 0;
    int rc = location_check(&backup.at, caller, R_OK);
    if (rc == 0)
        rc = run_move(&(struct move){.from = &backup.at, .to = &cell->at, .keeps_source = true},
                      false);
    path_release(backup.path);
    if (rc == -ENOENT || rc == -EEXIST || rc == -EACCES) return 0;
    return rc < 0 ? rc : 1;
}

static int move_cell(const struct resolved_path *from, const struct resolved_path *to,
                     struct caller caller, bool may_replace) {
    if (is_same_column(&from->at, &to->at)) return 0;
    if (open_files_summary(from, caller).has_buffer) return -EBUSY;
    int rc = restore_versions(to, caller);
    if (rc >= 0)
        rc = run_move(&(struct move){.from = &from->at, .to = &to->at}, may_replace || rc > 0);
    if (rc < 0) return rc;
    note_backup(from, to, caller);
    open_files_detach(to, FILE_UNLINKED);
    open_files_detach(from, FILE_MOVED);
    resolved_path_keep_parents(to, false);
    resolved_path_vacate(from, caller);
    return 0;
}

static int64_t count_cells(const struct table_location *dir, uint64_t families, uint32_t versions) {
    struct varve_query query = keys_query(dir, families);
    query.versions = versions;
    struct varve_scan *scan = NULL;
    int rc = location_scan(dir, &query, &scan);
    if (rc < 0) return rc;
    vv_error err;
    struct varve_cell cell;
    int64_t count = 0;
    while ((rc = varve_scan_next(scan, &cell, &err)) > 0) count++;
    location_end_scan(dir, scan);
    return rc < 0 ? location_fault(dir, &err) : count;
}

/* After -EXDEV, mv copies the newest version of each cell and deletes them all. */
static int refuse_directory(const struct table_location *dir, struct caller caller) {
    if (dir->level < LEVEL_ROW) return -EPERM;
    const uint64_t families = location_visibility(dir, caller, F_OK).families;
    const int64_t newest = count_cells(dir, families, 1);
    const int64_t with_older = newest < 0 ? newest : count_cells(dir, families, 2);
    if (with_older < 0) return (int)with_older;
    return with_older > newest ? -EPERM : -EXDEV;
}

int tables_rename(struct tables *t, struct caller caller, struct fs_name from, struct fs_name to,
                  bool may_replace) {
    struct resolved_path source;
    struct resolved_path target = {0};
    int rc = resolved_path_of_name(t, caller, from, &source);
    if (rc == 0) rc = location_check(&source.at, caller, R_OK | W_OK);
    if (rc == 0 && source.at.level != LEVEL_CELL) rc = refuse_directory(&source.at, caller);
    if (rc == 0) rc = resolved_path_to_change(t, caller, to, LEVEL_CELL, &target);
    if (rc == 0) rc = move_cell(&source, &target, caller, may_replace);
    path_release(source.path);
    path_release(target.path);
    return rc;
}

/* ---- Making and removing ---- */

static int directory_to_change(struct tables *t, struct caller caller, struct fs_name name,
                               struct resolved_path *out) {
    struct table_path *const dir = path_find(&t->paths, name.dir);
    const enum level level = dir && dir->level == LEVEL_ROW ? LEVEL_FAMILY : LEVEL_ROW;
    path_release(dir);
    return resolved_path_to_change(t, caller, name, level, out);
}

int tables_mkdir(struct tables *t, struct caller caller, struct fs_name name, struct node *out) {
    struct resolved_path s;
    const int rc = directory_to_change(t, caller, name, &s);
    if (rc != 0) return rc;
    s.path->is_kept = true;
    if (s.at.level == LEVEL_FAMILY) s.path->parent->is_kept = true;
    *out = location_node(&s.at, s.path);
    path_release(s.path);
    return 0;
}

int tables_rmdir(struct tables *t, struct caller caller, struct fs_name name) {
    struct resolved_path s;
    int rc = directory_to_change(t, caller, name, &s);
    if (rc != 0) return rc;
    rc = keys_exist(&s.at, s.path, location_visibility(&s.at, caller, F_OK));
    if (rc == 0) {
        s.path->is_kept = false;
        s.path->generation++;
    }
    path_release(s.path);
    return rc > 0 ? -ENOTEMPTY : rc;
}

int tables_unlink(struct tables *t, struct caller caller, struct fs_name name) {
    struct resolved_path s;
    int rc = resolved_path_to_change(t, caller, name, LEVEL_CELL, &s);
    if (rc != 0) return rc;
    struct varve_batch *batch = NULL;
    vv_error err;
    if ((rc = varve_batch_new(t->db, &batch, &err)) == 0) {
        varve_delete_column(batch, s.at.table, &s.at.column);
        rc = varve_batch_commit(batch, NULL, &err);
    }
    varve_batch_free(batch);
    if (rc == 0)
        resolved_path_vacate(&s, caller);
    else
        rc = location_fault(&s.at, &err);
    path_release(s.path);
    return rc;
}

int table_file_create(struct tables *t, struct caller caller, struct fs_name name, int flags,
                      struct node *node, struct table_file **out) {
    struct resolved_path s;
    struct table_file *f = NULL;
    int rc = resolved_path_to_change(t, caller, name, LEVEL_CELL, &s);
    if (rc == 0) rc = restore_versions(&s, caller);
    if (rc < 0) {
        path_release(s.path);
        return rc;
    }
    if (rc > 0) flags = (flags & ~O_EXCL) | O_TRUNC; /* To the caller, it is still a new file. */
    if ((rc = open_files_add(s, caller, flags | O_CREAT, &f)) != 0) return rc;
    rc = resolved_path_describe(&f->resolved, caller, node);
    if (rc == 0)
        *out = f;
    else
        open_files_discard(f);
    return rc;
}
