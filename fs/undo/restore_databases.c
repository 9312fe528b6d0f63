/* A database whose journal is of another time is corrupt. So a user restores none of its files,
 * unless they can restore them all. */
#include <stdio.h>

#include "fs/history/links.h"
#include "fs/undo/restore_state.h"
#include "fs/undo/units.h"

struct database {
    struct link_name name;
    bool has_journal;
    bool is_replaceable; /* Each of its files that exists. */
};

/* Returns whether the database had a file with that suffix. */
static int find_part(const struct restore *r, const struct link_name *database, const char *suffix,
                     struct inode_version *out, vv_error *err) {
    char name[FS_MAX_NAME + 1];
    if (snprintf(name, sizeof name, "%s%s", database->name, suffix) > FS_MAX_NAME) return 0;
    return history_look_up(r->rows, (struct fs_name){database->dir, name}, out->as_of, &out->attr,
                           err);
}

static int note_present_part(const struct restore *r, struct database *db, const char *suffix,
                             vv_error *err) {
    const struct user_rights *const user = r->request->user;
    struct inode_version part = {.as_of = r->start.time};
    int rc = find_part(r, &db->name, suffix, &part, err);
    if (rc <= 0) return rc;
    db->has_journal |= *suffix != '\0';
    rc = user_may_change_name(user, db->name.dir, &part.attr, err);
    if (rc > 0 && *suffix) rc = user_may_copy(user, &part, err);
    db->is_replaceable &= rc > 0;
    return VV_MIN(rc, 0);
}

static int had_journal(const struct restore *r, const struct fs_attr *original, vv_error *err) {
    struct inode_version part = {.as_of = r->then.time};
    struct link_name link;
    int rc = rows_get_link(r->rows, (struct fs_ref){original->id, part.as_of}, &link.dir, link.name,
                           err);
    if (rc <= 0) return rc;
    rc = 0;
    for (const char *const *suffix = units_journal_suffixes; rc == 0 && *suffix; suffix++)
        rc = find_part(r, &link, *suffix, &part, err);
    return rc;
}

static int may_restore(const struct restore *r, uint64_t dir, const struct fs_attr *original,
                       vv_error *err) {
    const char *const name = step_last_name(walk_path(&r->walk));
    const size_t len = units_database_name_len(name);
    struct database db = {.has_journal = len > 0, .is_replaceable = true};
    link_name_set(&db.name, (struct fs_name){dir, name});
    if (len > 0) db.name.name[len] = '\0';
    struct inode_version file = {.as_of = r->start.time};
    int rc = find_part(r, &db.name, "", &file, err);
    if (rc <= 0 || !units_is_database(r->rows, &file)) return rc < 0 ? rc : 1;
    rc = note_present_part(r, &db, "", err);
    for (const char *const *suffix = units_journal_suffixes; rc == 0 && *suffix; suffix++)
        rc = note_present_part(r, &db, *suffix, err);
    if (rc < 0 || db.is_replaceable || db.has_journal) return rc < 0 ? rc : db.is_replaceable;
    rc = original ? had_journal(r, original, err) : 0;
    return rc < 0 ? rc : !rc;
}

int restore_allow_database(struct restore *r, uint64_t dir, const struct fs_attr *original,
                           vv_error *err) {
    if (!r->request->user || dir == NO_COPY) return 1;
    return restore_allow(r, may_restore(r, dir, original, err), S_IFREG, DENIED_DATABASE, err);
}
