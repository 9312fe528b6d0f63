#include "tools/common/user_path.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/mount_table.h"
#include "fs/views/node.h"
#include "tools/common/branch_path.h"

int user_path_join(const char *dir, const char *name, char out[static PATH_MAX], vv_error *err) {
    const bool needs_slash = *dir && *name && strcmp(dir, "/") != 0;
    if (snprintf(out, PATH_MAX, "%s%s%s", dir, needs_slash ? "/" : "", name) < PATH_MAX) return 0;
    return vv_fail(err, -ENAMETOOLONG, "a path has at most %d bytes", PATH_MAX - 1);
}

/* The working directory may be the very one that was deleted. Then only $PWD has its name. */
static int make_absolute(const char *path, char out[static PATH_MAX], vv_error *err) {
    if (*path == '/') return user_path_join("", path, out, err);
    char cwd[PATH_MAX];
    if (getcwd(cwd, sizeof cwd)) return user_path_join(cwd, path, out, err);
    const char *const remembered = errno == ENOENT ? getenv("PWD") : NULL;
    if (remembered && *remembered == '/') return user_path_join(remembered, path, out, err);
    return vv_fail_errno(err, "find the working directory");
}

static int resolve(const char *path, bool follow, char out[static PATH_MAX], vv_error *err) {
    char for_name[PATH_MAX];
    const char *const name = basename(memcpy(for_name, path, strlen(path) + 1));
    const bool is_name = strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && *name != '/';
    if (follow || !is_name) {
        const int rc = mount_table_resolve(path, out, err);
        /* What is a file today may have been a directory. */
        if (rc != -ENOTDIR || !is_name) return rc;
    }
    char for_parent[PATH_MAX];
    char parent[PATH_MAX];
    if (resolve(dirname(memcpy(for_parent, path, strlen(path) + 1)), true, parent, err) < 0) {
        return vv_error_code(err);
    }
    return user_path_join(parent, name, out, err);
}

static bool go_up(char *dir) {
    if (strcmp(dir, "/") == 0) return false;
    char *const slash = strrchr(dir, '/');
    slash[slash == dir] = '\0';
    return true;
}

/* `top` is a mount point or a store above out->absolute, and stands for the filesystem's directory
 * `shown`. */
static int set_below(const char *top, const char *shown, struct user_path *out, vv_error *err) {
    const char *const rest = out->absolute + strlen(top);
    if (target_find(top, &out->target, err) < 0 ||
        user_path_join(shown + (*shown == '/'), rest + (*rest == '/'), out->path, err) < 0) {
        return vv_error_code(err);
    }
    return 1;
}

/* Makes a path that leads into a branch one from that branch's root. `mount` may be NULL. */
static int enter_branch(const struct mount_entry *mount, struct user_path *out, vv_error *err) {
    const char *const rest = branch_path_split(out->path, out->target.branch);
    if (rest && mount && !branch_mount_shows_branches(mount))
        out->target.branch[0] = '\0';
    else if (rest)
        memmove(out->path, rest, strlen(rest) + 1);
    if (*out->target.branch && mount && mount->shows_deleted)
        return vv_fail(err, -ESTALE, "what was mounted on %s has been deleted; unmount it",
                       mount->dir);
    return 1;
}

/* Returns 1, or 0 if the path is in no store. A mount comes first, so that a store which is kept
 * in one is just files there. */
static int find_store(struct user_path *out, vv_error *err) {
    struct mount_entry mounted = {0};
    if (mount_table_find_around(out->absolute, &mounted, err) < 0) return vv_error_code(err);
    if (mounted.is_varve) {
        if (set_below(mounted.dir, mounted.root, out, err) < 0) return vv_error_code(err);
        return enter_branch(&mounted, out, err);
    }

    char dir[PATH_MAX];
    memcpy(dir, out->absolute, sizeof dir);
    while (!store_is_at(dir)) {
        if (!go_up(dir)) return 0;
    }
    return set_below(dir, "", out, err) < 0 ? vv_error_code(err) : enter_branch(NULL, out, err);
}

static int check_exact(const char *path, const char *meant, vv_error *err);

/* A symlink in a mount may have led elsewhere in the past, so it is refused unless it is the last
 * component or stands for a branch. One outside a mount is fine, but its target has to be checked
 * in turn. */
static int check_symlink(const char *link, bool is_last, const char *meant, vv_error *err) {
    char target[PATH_MAX] = {0};
    if (readlink(link, target, sizeof target - 1) < 0) return 0;
    char dir[PATH_MAX];
    if (resolve(link, false, dir, err) < 0) return vv_error_code(err);
    go_up(dir);
    char next[PATH_MAX];
    struct mount_entry mounted = {0};
    if (user_path_join(*target == '/' ? "" : dir, target, next, err) < 0 ||
        mount_table_find_around(dir, &mounted, err) < 0) {
        return vv_error_code(err);
    }
    if (!mounted.is_varve) {
        return user_path_join(next, ".", target, err) < 0 ? vv_error_code(err)
                                                          : check_exact(target, meant, err);
    }
    struct stat status;
    if (is_last || (lstat(link, &status) == 0 && node_is_branch_link(status.st_ino))) return 0;
    return vv_fail(err, -ELOOP,
                   "%s is a symlink, so this leads to %s; name that, or the link itself", link,
                   meant);
}

/* Checks for USER_PATH_READ_EXACT. The path is absolute and has resolved to `meant`, so it has no
 * loop. */
static int check_exact(const char *path, const char *meant, vv_error *err) {
    char part[PATH_MAX];
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        struct stat status;
        if (strcmp(strrchr(part, '/'), "/..") == 0 && stat(part, &status) < 0) {
            return vv_fail(err, -ENOENT, "%s has '..' after something that is not there", part);
        }
        if (check_symlink(part, !*end, meant, err) < 0) return vv_error_code(err);
    }
    return 0;
}

static int leave_reserved_tree(const char *given, enum user_path_use use, char *path,
                               vv_error *err) {
    char copy[PATH_MAX];
    char *rest = memcpy(copy, path, sizeof copy);
    const char *const first = strsep(&rest, "/");
    if (!fs_name_is_reserved(first)) return 0;
    const bool shows_tree = strcmp(first, ".versions") == 0 ||
                            (strcmp(first, FS_SNAPSHOTS_NAME) == 0 && strsep(&rest, "/"));
    if (!shows_tree || use == USER_PATH_CHANGE) {
        return vv_fail(err, -EINVAL, "%s is in %s; name the path outside that", given, first);
    }
    snprintf(path, PATH_MAX, "%s", rest ? rest : "");
    return leave_reserved_tree(given, use, path, err);
}

/* Whether a real entry has the name with which the first `len` bytes of the path end. */
static bool is_real(const struct user_path *found, size_t len) {
    const size_t below_len = strlen(found->path) - len;
    const size_t absolute_len = strlen(found->absolute);
    if (!found->target.is_mount || absolute_len < strlen(found->target.path) + below_len)
        return false;
    char name[PATH_MAX];
    (void)snprintf(name, sizeof name, "%.*s", (int)(absolute_len - below_len), found->absolute);
    struct stat entry;
    return lstat(name, &entry) == 0 && !node_is_synthetic(entry.st_ino);
}

/* Turns DIR/.varve/snapshots/TIME/REST and DIR/.varve/versions/REST into DIR/REST. */
static int leave_directory_past(const char *given, enum user_path_use use, struct user_path *found,
                                vv_error *err) {
    char copy[PATH_MAX];
    char *rest = memcpy(copy, found->path, sizeof copy);
    const char *name = NULL;
    while ((name = strsep(&rest, "/")) && (strcmp(name, VARVE_DIR_NAME) != 0 ||
                                           is_real(found, (size_t)(name - copy) + strlen(name))))
        continue;
    if (!name) return 0;
    const char *const kind = rest ? strsep(&rest, "/") : "";
    const bool is_snapshots = strcmp(kind, "snapshots") == 0;
    /* Without a mount there is no telling, and any other path can only be in a real .varve. */
    if (!found->target.is_mount && !is_snapshots && strcmp(kind, "versions") != 0) return 0;
    const bool shows_tree =
        is_snapshots ? strsep(&rest, "/") != NULL : strcmp(kind, "versions") == 0;
    if (!shows_tree || use == USER_PATH_CHANGE)
        return vv_fail(err, -EINVAL, "%s is in " VARVE_DIR_NAME "; name the path outside that",
                       given);
    char dir[PATH_MAX];
    (void)snprintf(dir, sizeof dir, "%.*s", (int)(name > copy ? name - copy - 1 : 0), found->path);
    return user_path_join(dir, rest ? rest : "", found->path, err);
}

static int leave_past(const char *given, enum user_path_use use, struct user_path *found,
                      vv_error *err) {
    const size_t len = strlen(found->path);
    if (leave_reserved_tree(given, use, found->path, err) < 0) return vv_error_code(err);
    /* In the past, every .varve is a real one. */
    return strlen(found->path) < len ? 0 : leave_directory_past(given, use, found, err);
}

/* A real directory may have that path too. */
static int refuse_branch_list(const char *given, const struct user_path *found, vv_error *err) {
    struct stat dir;
    if (strcmp(found->path, MOUNT_BRANCHES_DIR) != 0 ||
        (lstat(found->absolute, &dir) == 0 && !node_is_synthetic(dir.st_ino)))
        return 0;
    return vv_fail(err, -EINVAL, "%s only lists the branches; name one of them", given);
}

bool user_path_is_read_only(const struct target *target) {
    struct statvfs volume;
    return target->is_mount && statvfs(target->path, &volume) == 0 && (volume.f_flag & ST_RDONLY);
}

/* Without a mount, symlinks cannot be followed, so ".." has no sure meaning and is refused. */
static int find_in_cluster(const char *path, enum user_path_use use, struct user_path *out,
                           vv_error *err) {
    struct address address;
    const char *below = NULL;
    char copy[PATH_MAX];
    if (address_parse(path, &address, &below, err) < 0 ||
        user_path_join("", below, copy, err) < 0 ||
        target_find(address.text, &out->target, err) < 0)
        return vv_error_code(err);
    char *end = stpcpy(out->path, "");
    for (char *rest = copy; rest;) {
        const char *const name = strsep(&rest, "/");
        if (strcmp(name, "..") == 0)
            return vv_fail(err, -EINVAL, "%s has '..'; name the path without that", path);
        if (*name && strcmp(name, ".") != 0) end = stpcpy(stpcpy(end, *out->path ? "/" : ""), name);
    }
    if (user_path_join(address.text, out->path, out->absolute, err) < 0 ||
        enter_branch(NULL, out, err) < 0 || refuse_branch_list(path, out, err) < 0)
        return vv_error_code(err);
    return leave_past(path, use, out, err);
}

static int locate(const char *path, char absolute[static PATH_MAX], struct user_path *out,
                  vv_error *err) {
    if (!*path) return vv_fail(err, -ENOENT, "a path cannot be empty");
    if (make_absolute(path, absolute, err) < 0) return vv_error_code(err);
    const bool has_slash = absolute[strlen(absolute) - 1] == '/';
    int found = resolve(absolute, has_slash, out->absolute, err);
    if (found == 0) found = find_store(out, err);
    if (found == 0) found = resolve(absolute, true, out->absolute, err);
    if (found == 0) found = find_store(out, err);
    /* A file's name may have a colon, but the store's may not look remote. */
    const bool has_colon_in_store = found > 0 && strchr(out->path, ':');
    if ((!has_colon_in_store || strstr(path, "://")) && address_refuse_remote(path, err) < 0)
        return vv_error_code(err);
    return found;
}

int user_path_locate(const char *path, struct user_path *out, vv_error *err) {
    if (address_is_cluster(path))
        return find_in_cluster(path, USER_PATH_READ, out, err) < 0 ? vv_error_code(err) : 1;
    char absolute[PATH_MAX];
    return locate(path, absolute, out, err);
}

int user_path_resolve(const char *path, enum user_path_use use, struct user_path *out,
                      vv_error *err) {
    if (address_is_cluster(path)) return find_in_cluster(path, use, out, err);
    char absolute[PATH_MAX];
    const int found = locate(path, absolute, out, err);
    if (found == 0) {
        return vv_fail(err, -ENOENT, "%s is in neither a varve mount nor a store; check the path",
                       path);
    }
    if (found < 0 || refuse_branch_list(path, out, err) < 0 || leave_past(path, use, out, err) < 0)
        return vv_error_code(err);
    if (use != USER_PATH_READ && check_exact(absolute, out->absolute, err) < 0)
        return vv_error_code(err);
    if (use == USER_PATH_CHANGE && user_path_is_read_only(&out->target)) {
        return vv_fail(err, -EROFS, "%s is in a read-only mount; name it in a writable one", path);
    }
    return 0;
}
