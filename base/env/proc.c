#include "base/env/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/macros.h"

struct process_path process_path(pid_t pid, const char *name) {
    struct process_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int processes_visit(process_visitor *visit, void *context) {
    DIR *const proc = opendir("/proc");
    if (!proc) return 0;
    int rc = 0;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(proc));) {
        const long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0) rc = visit(context, (pid_t)pid);
    }
    closedir(proc);
    return rc;
}

struct process_name process_name(pid_t pid) {
    char program[sizeof "sixteen bytes at"] = "";
    FILE *const file = fopen(process_path(pid, "comm").text, "re");
    const bool is_read = file && fgets(program, sizeof program, file);
    if (file) (void)fclose(file);
    program[strcspn(program, "\n")] = '\0';
    struct process_name name;
    (void)snprintf(name.text, sizeof name.text, "%s (pid %d)", is_read ? program : "?", pid);
    return name;
}

/* ---- Uses of files ---- */

struct use_search {
    dev_t device;
    enum use_filter filter;
    file_use_visitor *visit;
    void *context;
};

static struct process_path entry_path(pid_t pid, const char *dir, const char *name) {
    struct process_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/%.9s/%.33s", pid, dir, name);
    return path;
}

/* FUSE gives the device even to a user whom the mount keeps out, if nothing else is asked for. */
static void visit_link(const struct use_search *s, struct file_use use) {
    struct statx file;
    const char *const link = use.link.text;
    if (statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_INO, &file) < 0 &&
        statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, 0, &file) < 0)
        return;
    if (makedev(file.stx_dev_major, file.stx_dev_minor) != s->device) return;
    use.inode = file.stx_ino;
    use.mount_id = file.stx_mask & STATX_MNT_ID ? file.stx_mnt_id : 0;
    s->visit(s->context, &use);
}

/* A link in fd/ has the owner's write bit if its descriptor may write. */
static void visit_descriptors(const struct use_search *s, pid_t pid) {
    DIR *const dir = opendir(process_path(pid, "fd").text);
    if (!dir) return;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat link;
        if (fstatat(dirfd(dir), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISLNK(link.st_mode) && (s->filter == USES_ALL || link.st_mode & S_IWUSR))
            visit_link(s, (struct file_use){pid, FILE_USE_DESCRIPTOR,
                                            .link = entry_path(pid, "fd", entry->d_name)});
    }
    closedir(dir);
}

/* A line reads "ADDRESSES rw-s OFFSET MAJOR:MINOR INODE PATH". */
static void visit_mapping(const struct use_search *s, pid_t pid, char *line) {
    const char *fields[5];
    for (size_t i = 0; i < VV_COUNT(fields); i++)
        if (!(fields[i] = strsep(&line, " "))) return;
    char *colon = NULL;
    const unsigned major = (unsigned)strtoul(fields[3], &colon, 16);
    if ((s->filter == USES_WRITING && !strchr(fields[1], 's')) || *colon != ':' ||
        makedev(major, (unsigned)strtoul(colon + 1, NULL, 16)) != s->device)
        return;
    s->visit(s->context, &(struct file_use){pid, FILE_USE_MAPPING, strtoull(fields[4], NULL, 10),
                                            .link = entry_path(pid, "map_files", fields[0])});
}

static void visit_mappings(const struct use_search *s, pid_t pid) {
    FILE *const maps = fopen(process_path(pid, "maps").text, "re");
    if (!maps) return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) visit_mapping(s, pid, line);
    free(line);
    (void)fclose(maps);
}

static int visit_process(void *search, pid_t pid) {
    static const char *const directories[] = {"cwd", "root"};
    const struct use_search *const s = search;
    visit_descriptors(s, pid);
    for (size_t i = 0; s->filter == USES_ALL && i < VV_COUNT(directories); i++)
        visit_link(s, (struct file_use){pid, FILE_USE_DIRECTORY,
                                        .link = process_path(pid, directories[i])});
    visit_mappings(s, pid);
    return 0;
}

void processes_visit_uses(dev_t device, enum use_filter filter, file_use_visitor *visit,
                          void *context) {
    (void)processes_visit(visit_process, &(struct use_search){device, filter, visit, context});
}
