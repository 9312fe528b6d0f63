#include "base/env/mount_table.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/address.h"
#include "base/macros.h"

#define OWNER_IS ",user_id="
#define HELPER "fusermount3"

static int append_name(char path[static PATH_MAX], const char *name, vv_error *err) {
    if (strcmp(name, ".") == 0) return 0;
    if (strcmp(name, "..") == 0) {
        char *const slash = strrchr(path, '/');
        slash[slash == path] = '\0';
        return 0;
    }
    const size_t len = strcmp(path, "/") == 0 ? 0 : strlen(path);
    if ((size_t)snprintf(path + len, PATH_MAX - len, "/%s", name) < PATH_MAX - len) return 0;
    return vv_fail(err, -ENAMETOOLONG, "a path has at most %d bytes", PATH_MAX - 1);
}

int mount_table_resolve(const char *path, char out[static PATH_MAX], vv_error *err) {
    if (!*path) return vv_fail(err, -ENOENT, "a path cannot be empty");
    if (realpath(path, out)) return 0;
    if ((errno != ENOENT && errno != ENOTCONN && errno != ECONNABORTED) || strcmp(path, ".") == 0)
        return vv_fail_errno(err, "%s", path);

    char *const for_parent = strdup(path);
    char *const for_name = strdup(path);
    int rc = for_parent && for_name ? mount_table_resolve(dirname(for_parent), out, err)
                                    : vv_fail_memory(err);
    if (rc == 0) rc = append_name(out, basename(for_name), err);
    free(for_parent);
    free(for_name);
    return rc;
}

int mount_table_resolve_store(const char *store, char out[static PATH_MAX], vv_error *err) {
    if (address_refuse_remote(store, err) < 0) return vv_error_code(err);
    if (!address_is_cluster(store)) return mount_table_resolve(store, out, err);
    struct address address;
    if (address_parse(store, &address, NULL, err) < 0) return vv_error_code(err);
    (void)snprintf(out, PATH_MAX, "%s", address.text);
    return 0;
}

/* Undoes the kernel's \ooo escapes. getmntent knows only some of them, and not the one for '#'. */
static const char *take_field(char **line) {
    char *const field = strsep(line, " ");
    if (!field) return "";
    char *to = field;
    for (const char *from = field; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += strlen("\\ooo");
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return field;
}

bool mount_table_options_keep_locks_local(const char *options) {
    static const char *const culprits[] = {"nolock", "local_lock=all", "local_lock=posix", "nobrl"};
    for (const char *at = options; *at; at += *at == ',') {
        const size_t len = strcspn(at, ",\n");
        for (size_t i = 0; i < VV_COUNT(culprits); i++)
            if (strlen(culprits[i]) == len && strncmp(at, culprits[i], len) == 0) return true;
        at += strcspn(at, ",");
    }
    return false;
}

static bool move_branch_to_root(struct mount_entry *entry) {
    char *const branch = strstr(entry->source, "/" MOUNT_BRANCHES_DIR "/");
    if (!branch || strchr(branch + strlen("/" MOUNT_BRANCHES_DIR "/"), '/')) return false;
    const size_t len = strlen(branch);
    const size_t shown_len = strcmp(entry->root, "/") == 0 ? 0 : strlen(entry->root);
    const size_t kept_len = VV_MIN(shown_len, PATH_MAX - 1 - len);
    memmove(entry->root + len, entry->root, kept_len);
    memcpy(entry->root, branch, len);
    entry->root[len + kept_len] = '\0';
    *branch = '\0';
    return true;
}

/* proc(5) lists the fields. libmount could parse them, but libvarve needs this code and must link
 * statically, and Debian has no static libmount. */
static void parse_line(char *line, struct mount_entry *out) {
    out->id = strtoul(take_field(&line), NULL, 10);
    out->parent_id = strtoul(take_field(&line), NULL, 10);
    char *colon = NULL;
    const unsigned major = (unsigned)strtoul(take_field(&line), &colon, 10);
    out->device = makedev(major, (unsigned)strtoul(colon + 1, NULL, 10));
    (void)snprintf(out->root, sizeof out->root, "%s", take_field(&line));
    out->shows_deleted = strstr(out->root, "//deleted") != NULL;
    (void)snprintf(out->dir, sizeof out->dir, "%s", take_field(&line));
    out->is_propagated = false;
    for (const char *tag; line && strcmp(tag = take_field(&line), "-") != 0;)
        out->is_propagated |= strstr(tag, "shared:") || strstr(tag, "master:");
    const char *const type = take_field(&line);
    out->is_varve = strcmp(type, MOUNT_TYPE) == 0;
    out->is_automount = strcmp(type, "autofs") == 0;
    (void)snprintf(out->source, sizeof out->source, "%s", take_field(&line));
    out->is_branch_session = out->is_varve && move_branch_to_root(out);
    const char *const options = take_field(&line);
    const char *const owner = strstr(options, OWNER_IS);
    out->is_read_only = strncmp(options, "ro", strlen("ro")) == 0;
    out->allows_others = strstr(options, ",allow_other") != NULL;
    out->keeps_locks_local = mount_table_options_keep_locks_local(options);
    out->owner = owner ? (uid_t)strtoul(owner + strlen(OWNER_IS), NULL, 10) : 0;
}

int mount_table_visit(const char *file, mount_visitor *visit, void *context, vv_error *err) {
    FILE *const table = fopen(file, "re");
    if (!table) return vv_fail_errno(err, "open %s", file);
    int rc = 0;
    char *line = NULL;
    struct mount_entry entry;
    for (size_t capacity = 0; rc == 0 && getline(&line, &capacity, table) > 0;) {
        parse_line(line, &entry);
        rc = visit(context, &entry);
    }
    if (ferror(table)) rc = vv_fail_errno(err, "read %s", file);
    free(line);
    (void)fclose(table);
    return rc;
}

struct search {
    bool (*matches)(const struct mount_entry *, const void *);
    const void *wanted;
    struct mount_entry *out;
    bool is_found;
};

static int keep_if_matching(void *context, const struct mount_entry *entry) {
    struct search *const s = context;
    if (!s->matches(entry, s->wanted)) return 0;
    *s->out = *entry;
    s->is_found = true;
    return 0;
}

static int find_last(bool (*matches)(const struct mount_entry *, const void *), const void *wanted,
                     struct mount_entry *out, vv_error *err) {
    struct search search = {matches, wanted, out, false};
    const int rc = mount_table_visit(MOUNT_TABLE_OWN, keep_if_matching, &search, err);
    return rc < 0 ? rc : search.is_found;
}

static bool is_on(const struct mount_entry *entry, const void *dir) {
    return strcmp(entry->dir, dir) == 0;
}

int mount_table_find(const char *dir, struct mount_entry *out, vv_error *err) {
    return find_last(is_on, dir, out, err);
}

int mount_table_find_around(const char *path, struct mount_entry *out, vv_error *err) {
    char dir[PATH_MAX];
    (void)snprintf(dir, sizeof dir, "%s", path);
    int found = 0;
    while ((found = mount_table_find(dir, out, err)) == 0 && strcmp(dir, "/") != 0)
        (void)append_name(dir, "..", err);
    return found;
}

static bool writes(const struct mount_entry *entry, const void *store) {
    return entry->is_varve && !entry->is_read_only && strcmp(entry->source, store) == 0;
}

static bool writes_all(const struct mount_entry *entry, const void *store) {
    return writes(entry, store) && strcmp(entry->root, "/") == 0;
}

int mount_table_find_writer(const char *store, struct mount_entry *out, vv_error *err) {
    const int found = find_last(writes_all, store, out, err);
    return found ? found : find_last(writes, store, out, err);
}

bool mount_table_goes_with(const struct mount_entry *copy, const struct mount_entry *original) {
    return copy->is_propagated && original->is_propagated &&
           strcmp(copy->dir, original->dir) == 0 && strcmp(copy->root, original->root) == 0;
}

static bool has_device(const struct mount_entry *entry, const void *device) {
    return entry->device == *(const dev_t *)device;
}

bool mount_table_keeps_locks_local(dev_t device) {
    struct mount_entry entry;
    vv_error ignored;
    return find_last(has_device, &device, &entry, &ignored) > 0 && entry.keeps_locks_local;
}

bool mount_table_is_dead(const char *dir) {
    struct statfs unused; /* Unlike stat, statfs is never answered from a cache. */
    return statfs(dir, &unused) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

bool mount_table_is_alive(const char *dir) {
    struct statfs answer; /* To a user who is shut out, the kernel tells only the type. */
    return statfs(dir, &answer) == 0 && answer.f_type == FUSE_SUPER_MAGIC && answer.f_namelen > 0;
}

/* Starts fusermount3 with its standard error on `fd`, and in the C locale, so that we can recognise
 * its messages. */
static int spawn_helper(const char *dir, enum unmount_mode mode, int fd, pid_t *child) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", dir);
    char *const argv[] = {(char[]){HELPER},
                          mode == UNMOUNT_LAZILY ? (char[]){"-uz"} : (char[]){"-u"}, (char[]){"--"},
                          path, NULL};
    char *const envp[] = {(char[]){"LC_ALL=C"}, NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, fd, STDERR_FILENO);
    if (!failure) failure = posix_spawnp(child, HELPER, &actions, NULL, argv, envp);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static int unmount_with_helper(const char *dir, enum unmount_mode mode, vv_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return vv_fail_errno(err, "make a pipe");
    pid_t child = 0;
    int status = 0;
    const int failure = spawn_helper(dir, mode, ends[1], &child);
    close(ends[1]);
    if (!failure) (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    char complaint[2 * PATH_MAX] = "";
    const ssize_t len = read(ends[0], complaint, sizeof complaint - 1);
    close(ends[0]);

    errno = failure;
    if (failure) return vv_fail_errno(err, "run " HELPER ", from the package fuse3");
    if (status == 0) return 0;
    if (len <= 0) return vv_fail(err, -EIO, HELPER " could not unmount %s", dir);
    const int code = strstr(complaint, strerror(EBUSY)) ? -EBUSY : -EPERM;
    return vv_fail(err, code, "%.*s", (int)strcspn(complaint, "\n"), complaint);
}

int mount_table_unmount(const char *dir, enum unmount_mode mode, vv_error *err) {
    if (umount2(dir, UMOUNT_NOFOLLOW | (mode == UNMOUNT_LAZILY ? MNT_DETACH : 0)) == 0) return 0;
    return errno == EPERM ? unmount_with_helper(dir, mode, err)
                          : vv_fail_errno(err, "unmount %s", dir);
}
