#include "fs/views/kept.h"

#include "fs/history/retained.h"

struct reading {
    struct fs *fs;
    struct fs_ref file;
    struct retained retained;
    vv_error err;
};

/* Turns what a call of retained.h has returned into a result or an errno. */
static int checked(struct reading *r, int rc) {
    return rc < 0 ? fs_fault(r->fs, r->file, &r->err) : rc;
}

/* Whatever it returns, end with `finish`. */
static int begin(struct reading *r, struct fs *fs, struct fs_ref file) {
    r->fs = fs;
    r->file = file;
    return checked(r, retained_open(fs_rows(fs), file.as_of, &r->retained, &r->err));
}

static int finish(struct reading *r, int rc) {
    retained_close(&r->retained);
    return rc;
}

static int state_of(struct reading *r, struct fs_ref dir) {
    return checked(r, retained_state_of(&r->retained, dir, &r->err));
}

static int check_directory(struct reading *r, struct fs_attr *attr) {
    const struct fs_ref dir = {attr->id, r->file.as_of};
    const int state = state_of(r, dir);
    if (state == RETAINED_IGNORED) {
        attr->size = 0;
        attr->nlink = 2;
    }
    if (state != RETAINED_EXPIRED) return VV_MIN(state, 0);
    const int is_on_the_way = checked(r, retained_leads_to_kept(&r->retained, dir, &r->err));
    return is_on_the_way == 0 ? -ENODATA : VV_MIN(is_on_the_way, 0);
}

int kept_check_inode(struct fs *fs, struct fs_ref file, struct fs_attr *attr) {
    if (file.as_of == VARVE_PRESENT) return 0;
    struct reading r;
    const int rc = begin(&r, fs, file);
    if (rc < 0 || S_ISDIR(attr->mode)) return finish(&r, rc < 0 ? rc : check_directory(&r, attr));
    const int state = checked(&r, retained_state_of_file(&r.retained, file, &r.err));
    return finish(&r, state > RETAINED_KEPT ? -ENODATA : state);
}

int kept_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out) {
    const int rc = fs_getattr(fs, file, out);
    return rc < 0 ? rc : kept_check_inode(fs, file, out);
}

static int look_up(struct reading *r, const char *name, struct fs_attr *out) {
    const int state = state_of(r, r->file);
    if (state < 0) return state;
    if (state == RETAINED_IGNORED) return -ENOENT;
    const int rc = fs_lookup(r->fs, r->file, name, out);
    if (rc == 0 && S_ISDIR(out->mode)) return check_directory(r, out);
    /* Not even that a name was missing is known any more. */
    return state == RETAINED_EXPIRED && (rc == 0 || rc == -ENOENT) ? -ENODATA : rc;
}

int kept_lookup(struct fs *fs, struct fs_ref dir, const char *name, struct fs_attr *out) {
    if (dir.as_of == VARVE_PRESENT) return fs_lookup(fs, dir, name, out);
    struct reading r;
    const int rc = begin(&r, fs, dir);
    return finish(&r, rc < 0 ? rc : look_up(&r, name, out));
}

int kept_list(struct fs *fs, struct fs_ref dir, uint64_t cookie, fs_entry_visitor *visit,
              void *context) {
    if (dir.as_of == VARVE_PRESENT) return fs_list(fs, dir, cookie, visit, context);
    struct reading r;
    const int rc = begin(&r, fs, dir);
    const int state = finish(&r, rc < 0 ? rc : state_of(&r, dir));
    if (state == RETAINED_KEPT) return fs_list(fs, dir, cookie, visit, context);
    if (state != RETAINED_IGNORED) return state < 0 ? state : -ENODATA;
    struct fs_attr attr;
    const int found = fs_getattr(fs, dir, &attr);
    if (found == 0) (void)fs_list_dots(dir.id, attr.parent, cookie, visit, context);
    return found;
}
