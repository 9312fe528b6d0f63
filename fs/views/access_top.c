#include "fs/views/access_top.h"

#include "fs/history/history.h"
#include "fs/history/permissions.h"
#include "fs/views/access.h"

void access_top_free(struct access_top *top) {
    VEC_FREE(&top->ancestors);
}

struct search {
    const struct access_top *top;
    struct fs_attr dir; /* The oldest attributes that have been looked at. */
    int64_t found;      /* The end of the last period in which it was otherwise than now. */
    int failure;        /* Already logged. */
};

static int note_move(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct search *const s = context;
    uint64_t parent = 0;
    char name[FS_MAX_NAME + 1];
    if (rows_decode_link(cell, &parent, name, err) < 0) return vv_error_code(err);
    if (parent != s->dir.parent) s->found = VV_MAX(s->found, period.until);
    return 0;
}

static int note_opening(void *context, const struct varve_cell *cell, struct period period,
                        vv_error *err) {
    struct search *const s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    attr.id = s->dir.id;
    if (same_permissions(&attr, &s->dir) && !(attr.known_xattrs & FS_HAS_ACCESS_ACL)) return 0;
    s->dir = attr;
    const int rc = access_permits(s->top->fs, s->top->caller, &attr, period.from, X_OK);
    if (rc > 0) s->found = period.until;
    s->failure = VV_MIN(rc, 0);
    return rc != 0;
}

enum change {
    LAST_MOVE,
    LAST_CLOSING,
};

/* Raises *time to that of the change, if there was one after the earliest time. */
static int raise_to(const struct access_top *top, const struct fs_attr *dir, enum change change,
                    int64_t *time) {
    if (top->earliest == VARVE_PRESENT) return 0;
    const struct rows *const rows = fs_rows(top->fs);
    const struct period within = {top->earliest, VARVE_FOREVER};
    struct search s = {.top = top, .dir = *dir};
    struct moment now = {0};
    vv_error err;
    int rc = moment_pin(rows, VARVE_PRESENT, &now, &err);
    if (rc == 0 && now.time > top->earliest) {
        const struct fs_ref ref = {dir->id, now.time};
        rc = change == LAST_MOVE
                 ? history_scan_inode(rows, ref, FAMILY_BIT(FAMILY_LINK), within, note_move, &s,
                                      &err)
                 : history_scan_meta(rows, ref, ROWS_ATTR, within, note_opening, &s, &err);
    }
    moment_unpin(&now);
    *time = VV_MAX(*time, s.found);
    return rc < 0 ? fs_fault(top->fs, fs_live(dir->id), &err) : s.failure;
}

static int load(struct access_top *top) {
    if (top->is_loaded) return 0;
    top->ancestors.len = 0;
    int64_t moved = 0;
    struct fs_attr dir;
    int rc = fs_getattr(top->fs, fs_live(top->id), &dir);
    while (rc == 0 && dir.nlink > 0 && dir.id != FS_ROOT_ID) {
        if (top->ancestors.len == ROWS_MAX_CLIMB) return -ELOOP;
        rc = raise_to(top, &dir, LAST_MOVE, &moved);
        if (rc == 0) rc = fs_getattr(top->fs, fs_live(dir.parent), &dir);
        if (rc == 0) rc = access_permits(top->fs, top->caller, &dir, VARVE_PRESENT, X_OK);
        if (rc < 0) return rc;
        const struct access_ancestor ancestor = {dir.id, .refuses = rc == 0};
        if (!VEC_PUSH(&top->ancestors, ancestor)) return -ENOMEM;
        if (ancestor.refuses) top->since = VV_MAX(top->since, moved);
        rc = ancestor.refuses ? raise_to(top, &dir, LAST_CLOSING, &top->since) : 0;
    }
    top->is_loaded = rc == 0;
    return rc;
}

static const struct access_ancestor *find(const struct access_top *top, uint64_t id) {
    for (size_t i = 0; i < top->ancestors.len; i++)
        if (top->ancestors.at[i].id == id) return &top->ancestors.at[i];
    return NULL;
}

int access_top_excuses(struct access_top *top, struct fs_ref dir) {
    const int rc = load(top);
    if (rc < 0) return rc;
    const struct access_ancestor *const ancestor = find(top, dir.id);
    return ancestor && ancestor->refuses && (dir.as_of == VARVE_PRESENT || dir.as_of >= top->since);
}

int access_top_is_within(struct access_top *top, uint64_t id) {
    const int rc = load(top);
    return rc < 0 ? rc : id == top->id || find(top, id) != NULL;
}
