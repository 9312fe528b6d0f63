#include "fs/tables/table_names.h"

#include "fs/tables/keys.h"
#include "fs/tables/open_files.h"

/* ---- Looking up ---- */

/* Returns 1 unless it is a directory that only cells make, and has none for the caller. */
static int is_there(const struct resolved_path *s, struct caller caller, bool is_creating) {
    const enum level level = s->at.level;
    if (level < LEVEL_ROW || level_type(level) != S_IFDIR || s->path->is_kept) return 1;
    if (is_creating && location_check(&s->at, caller, W_OK) == 0) return 1;
    return keys_exist(&s->at, s->path, location_visibility(&s->at, caller, R_OK));
}

int tables_lookup(struct tables *t, struct caller caller, struct fs_name name, bool is_creating,
                  struct node *out) {
    struct resolved_path s;
    int rc = resolved_path_of_name(t, caller, name, &s);
    if (rc < 0) return rc == -EINVAL ? -ENOENT : rc;
    rc = location_check(&s.at, caller, F_OK);
    if (rc == 0 && (rc = is_there(&s, caller, is_creating)) >= 0)
        rc = rc ? resolved_path_describe(&s, caller, out) : -ENOENT;
    path_release(s.path);
    return rc;
}

/* ---- Changing ---- */

void resolved_path_vacate(const struct resolved_path *cell, struct caller caller) {
    open_files_detach(cell, FILE_UNLINKED);
    struct table_location family = cell->at;
    family.level = LEVEL_FAMILY;
    if (keys_exist(&family, cell->path->parent, location_visibility(&family, caller, R_OK)) <= 0)
        resolved_path_keep_parents(cell, true);
}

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
