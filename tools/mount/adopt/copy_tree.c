#include "tools/mount/adopt/pass.h"

#include <fcntl.h>
#include <unistd.h>

#include "tools/extract/extract.h"
#include "tools/mount/adopt/xattrs.h"

static int check_room(struct fs *fs) {
    struct statvfs disk;
    const int rc = fs_statfs(fs, &disk);
    return rc == 0 && disk_is_nearly_full(&disk) ? -ENOSPC : rc;
}

/* ---- Removing what an earlier run left. These return as the functions of fs.h do. ---- */

struct pruning {
    struct fs *fs;
    uint64_t dir;
    int original_fd; /* The directory whose names are to stay, or -1. */
    int rc;
};

static int prune(struct fs *fs, uint64_t dir, int original_fd);

static int remove_tree(struct fs *fs, struct fs_name name, uint64_t id, uint32_t type) {
    int rc = S_ISDIR(type) ? prune(fs, id, -1) : 0;
    if (rc == 0) rc = S_ISDIR(type) ? fs_rmdir(fs, name) : fs_unlink(fs, name);
    if (rc == 0) fs_forget(fs, id);
    return rc;
}

static bool prune_entry(void *context, const struct fs_entry *entry) {
    struct pruning *const p = context;
    struct stat unused;
    if (p->original_fd < 0 ||
        fstatat(p->original_fd, entry->name, &unused, AT_SYMLINK_NOFOLLOW) < 0) {
        p->rc = remove_tree(p->fs, (struct fs_name){p->dir, entry->name}, entry->id, entry->type);
    }
    return p->rc == 0;
}

static int prune(struct fs *fs, uint64_t dir, int original_fd) {
    struct pruning p = {fs, dir, original_fd, 0};
    const int rc = fs_list(fs, fs_live(dir), FS_COOKIE_DOT_DOT, prune_entry, &p);
    return rc < 0 ? rc : p.rc;
}

/* ---- Copying ---- */

static int copy_range(struct pass *pass, const struct original *file, uint64_t id, uint64_t from,
                      uint64_t to, vv_error *err) {
    for (uint64_t offset = from; offset < to; offset += PASS_BUFFER_BYTES) {
        const vv_slice piece = slice_of(pass->content, VV_MIN(to - offset, PASS_BUFFER_BYTES));
        if (original_read(file, offset, piece.len, pass->content, err) < 0 ||
            pass_check(file, fs_write(pass->fs, id, offset, piece), err) < 0 ||
            pass_check(file, check_room(pass->fs), err) < 0) {
            return vv_error_code(err);
        }
        progress_within_item(&pass->progress, piece.len);
    }
    return 0;
}

static int copy_content(struct pass *pass, const struct original *file, uint64_t id,
                        vv_error *err) {
    const uint64_t size = (uint64_t)file->st.st_size;
    uint64_t data = 0;
    for (uint64_t hole = 0; hole < size;) {
        if (original_seek(file, hole, SEEK_DATA, &data, err) < 0 ||
            original_seek(file, data, SEEK_HOLE, &hole, err) < 0 ||
            copy_range(pass, file, id, data, hole, err) < 0) {
            return vv_error_code(err);
        }
    }
    struct fs_attr attr = {.size = size};
    const bool ends_in_hole = size > 0 && data == size;
    int rc = ends_in_hole ? fs_setattr(pass->fs, id, FS_SET_SIZE, &attr, &attr) : 0;
    if (rc == 0) rc = fs_flush(pass->fs, id);
    return pass_check(file, rc, err);
}

/* In this order, since a new owner drops capabilities, and an ACL changes the mode. */
static int copy_attributes(struct pass *pass, const struct original *file, struct fs_attr *copy,
                           vv_error *err) {
    const struct stat *const st = &file->st;
    const struct fs_attr wanted = {.mode = st->st_mode,
                                   .uid = st->st_uid,
                                   .gid = st->st_gid,
                                   .atime = st->st_atim,
                                   .mtime = st->st_mtim};
    const uint64_t id = copy->id;
    const bool has_owner = copy->uid == wanted.uid && copy->gid == wanted.gid;
    const int rc = has_owner ? 0 : fs_setattr(pass->fs, id, FS_SET_UID | FS_SET_GID, &wanted, copy);
    if (pass_check(file, rc, err) < 0 || xattrs_copy(pass, file, id, err) < 0) {
        return vv_error_code(err);
    }
    const unsigned fields = FS_SET_ATIME | FS_SET_MTIME | (S_ISLNK(st->st_mode) ? 0 : FS_SET_MODE);
    return pass_check(file, fs_setattr(pass->fs, id, fields, &wanted, copy), err);
}

static int create(const struct pass_dir *dir, const struct original *file, struct fs_attr *out,
                  vv_error *err) {
    struct pass *const pass = dir->pass;
    const struct stat *const st = &file->st;
    const struct fs_new what = {.mode = st->st_mode,
                                .uid = st->st_uid,
                                .gid = st->st_gid,
                                .rdev = (uint32_t)st->st_rdev,
                                .target = S_ISLNK(st->st_mode) ? pass->content : NULL,
                                .open = S_ISREG(st->st_mode)};
    const struct fs_name name = {dir->id, file->name};
    if ((what.target && original_read_link(file, pass->content, FS_MAX_TARGET + 1, err) < 0) ||
        pass_check(file, check_room(pass->fs), err) < 0 ||
        pass_check(file, fs_create(pass->fs, name, &what, out), err) < 0) {
        return vv_error_code(err);
    }
    if (!what.open) return 0;
    const int rc = copy_content(pass, file, out->id, err);
    fs_release(pass->fs, out->id);
    return rc;
}

/* Returns 1 and the copy if it is right, or is a directory that can be made so. Otherwise returns
 * 0, with the name free. */
static int reuse(const struct pass_dir *dir, const struct original *file, struct fs_attr *copy,
                 vv_error *err) {
    struct fs *const fs = dir->pass->fs;
    int rc = pass_find_copy(dir, file, copy, err);
    if (rc <= 0) return rc;
    rc = S_ISDIR(copy->mode) && S_ISDIR(file->st.st_mode)
             ? pass_check(file, prune(fs, copy->id, file->fd), err)
             : verify_file(dir->pass, file, copy, err);
    if (rc != -EAGAIN) return rc < 0 ? rc : 1;
    const struct fs_name name = {dir->id, file->name};
    return pass_check(file, remove_tree(fs, name, copy->id, copy->mode), err);
}

static int copy_tree(void *context, const struct original *file, vv_error *err);

static int copy_file(const struct pass_dir *dir, const struct original *file, vv_error *err) {
    struct pass *const pass = dir->pass;
    const bool is_dir = S_ISDIR(file->st.st_mode);
    struct fs_attr copy;
    const int is_reused = reuse(dir, file, &copy, err);
    if (is_reused < 0 || (is_reused && !is_dir)) return VV_MIN(is_reused, 0);

    const uint64_t linked = links_copy_of(&pass->links, &file->st);
    if (linked) {
        const struct fs_name name = {dir->id, file->name};
        return pass_check(file, fs_link(pass->fs, linked, name, &copy), err);
    }
    if (!is_reused && create(dir, file, &copy, err) < 0) return vv_error_code(err);
    struct pass_dir below = {.pass = pass, .id = copy.id};
    if ((is_dir && original_visit_children(file, copy_tree, &below, err) < 0) ||
        copy_attributes(pass, file, &copy, err) < 0) {
        return vv_error_code(err);
    }
    return links_pair(&pass->links, &file->st, copy.id, err);
}

static int copy_tree(void *context, const struct original *file, vv_error *err) {
    const struct pass_dir *const dir = context;
    if (copy_file(dir, file, err) < 0) return vv_error_code(err);
    progress_finish_item(&dir->pass->progress, original_bytes(file));
    return 0;
}

int copy_folder(struct fs *fs, const char *path, struct amount total, vv_error *err) {
    return pass_run(fs, path, "copying", total, copy_tree, err);
}
