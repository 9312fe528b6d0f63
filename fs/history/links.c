#include "fs/history/links.h"

#include "base/cancel.h"
#include "fs/history/paths.h"

enum {
    MAX_TRIED = 64
};

int links_list(const struct rows *rows, struct fs_ref file, links_visitor *visit, void *context,
               vv_error *err) {
    if (file.as_of != VARVE_PRESENT && !fs_keeps_history(file.id)) return 0;
    struct varve_scan *scan = NULL;
    int rc = rows_scan_family(rows, file, FAMILY_LINK, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        struct link_name link;
        rc = rows_decode_link(&cell, &link.dir, link.name, err);
        if (rc >= 0) rc = visit(context, link_name_of(&link), err);
    }
    varve_scan_close(scan);
    return rc;
}

struct search {
    links_visitor *matches;
    void *context;
    struct link_name *out;
    unsigned tried;
    bool is_found;
};

static int try_name(void *context, struct fs_name name, vv_error *err) {
    struct search *s = context;
    const int rc = s->matches(s->context, name, err);
    if (rc <= 0) return rc < 0 ? rc : ++s->tried == MAX_TRIED;
    s->is_found = true;
    link_name_set(s->out, name);
    return 1;
}

int links_find(const struct rows *rows, struct fs_ref file, links_visitor *matches, void *context,
               struct link_name *out, vv_error *err) {
    struct search search = {.matches = matches, .context = context, .out = out};
    const int rc = links_list(rows, file, try_name, &search, err);
    return rc < 0 ? rc : search.is_found;
}

/* `path` may be NULL. */
static int climb(struct climber climber, struct fs_ref top, uint64_t dir, struct buf *path,
                 vv_error *err) {
    for (unsigned steps = 0; dir != top.id; steps++) {
        if (dir == FS_ROOT_ID) return 0;
        if (steps == ROWS_MAX_CLIMB)
            return vv_fail(err, -EBADMSG, "a directory is its own ancestor");
        if (cancel_check(err) < 0) return vv_error_code(err);
        struct fs_name name;
        const int found =
            climber.find_name(climber.context, (struct fs_ref){dir, top.as_of}, &name, err);
        if (found <= 0) return found;
        if (path) fs_path_put_backwards(path, name.name);
        dir = name.dir;
    }
    return 1;
}

int climber_reaches(struct climber climber, struct fs_ref top, uint64_t dir, vv_error *err) {
    return top.id ? climb(climber, top, dir, NULL, err) : 0;
}

int climber_get_path(struct climber climber, const struct subtree *tree, struct fs_name name,
                     struct buf *out, vv_error *err) {
    buf_clear(out);
    if (name.dir != 0) {
        fs_path_put_backwards(out, name.name);
        const int found = climb(climber, tree->top, name.dir, out, err);
        if (found <= 0) return found;
    }
    fs_path_put_backwards(out, tree->path);
    fs_path_turn_round(out);
    buf_put_u8(out, '\0');
    return buf_check(out, err) < 0 ? vv_error_code(err) : 1;
}

struct reading {
    const struct rows *rows;
    struct link_name link;
};

static int read_name(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err) {
    struct reading *const r = context;
    const int found = rows_get_link(r->rows, dir, &r->link.dir, r->link.name, err);
    *out = link_name_of(&r->link);
    return found;
}

int links_lead_to(const struct rows *rows, struct fs_ref top, uint64_t dir, vv_error *err) {
    struct reading reading = {.rows = rows};
    return climber_reaches((struct climber){read_name, &reading}, top, dir, err);
}

int links_get_path(const struct rows *rows, const struct subtree *tree, struct fs_name name,
                   struct buf *out, vv_error *err) {
    struct reading reading = {.rows = rows};
    return climber_get_path((struct climber){read_name, &reading}, tree, name, out, err);
}

int links_get_directory_path(const struct rows *rows, struct fs_ref dir, struct buf *out,
                             vv_error *err) {
    struct link_name link = {0};
    const int found =
        dir.id == FS_ROOT_ID ? 1 : rows_get_link(rows, dir, &link.dir, link.name, err);
    const struct subtree whole = {{FS_ROOT_ID, dir.as_of}, ""};
    return found > 0 ? links_get_path(rows, &whole, link_name_of(&link), out, err) : found;
}
