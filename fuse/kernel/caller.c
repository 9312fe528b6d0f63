#include "fuse/kernel/caller.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TEXT_SIZE = 256,
    MAX_TRIES = 2000, /* A thread that has sent a request needs a moment to fall asleep. */
    PAUSE_US = 50,
};

static bool read_text(int dir_fd, const char *path, char text[static TEXT_SIZE]) {
    const int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    const ssize_t len = read(fd, text, TEXT_SIZE - 1);
    close(fd);
    text[len > 0 ? len : 0] = '\0';
    return len > 0;
}

/* The text is the call's number, and then its arguments in hexadecimal. */
static bool is_creating_call(char *text) {
    const long call = strtol(text, &text, 10);
    unsigned long long arguments[3];
    for (size_t i = 0; i < sizeof arguments / sizeof *arguments; i++)
        arguments[i] = strtoull(text, &text, 16);
#ifdef SYS_open
    if (call == SYS_creat || (call == SYS_open && arguments[1] & O_CREAT)) return true;
#endif
    return call == SYS_openat && arguments[2] & O_CREAT;
}

bool caller_is_creating(pid_t thread) {
    char path[sizeof "/proc/-2147483648/syscall"];
    char text[TEXT_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%d/syscall", thread);
    for (int tries = 0; tries < MAX_TRIES && read_text(AT_FDCWD, path, text); tries++) {
        if (strcmp(text, "running\n") != 0) return is_creating_call(text);
        usleep(PAUSE_US);
    }
    return false;
}

/* Kernels before 5.14 do not name the inode. */
static bool may_write_to(const char *description, uint64_t id) {
    static const char flags_label[] = "\nflags:";
    static const char inode_label[] = "\nino:";
    const char *const flags = strstr(description, flags_label);
    const char *const inode = strstr(description, inode_label);
    if (flags && (strtoul(flags + strlen(flags_label), NULL, 8) & O_ACCMODE) == O_RDONLY)
        return false;
    return !inode || strtoull(inode + strlen(inode_label), NULL, 10) == id;
}

bool caller_has_let_go(pid_t thread, uint64_t id) {
    char path[sizeof "/proc/-2147483648/fdinfo"];
    (void)snprintf(path, sizeof path, "/proc/%d/fdinfo", thread);
    DIR *const descriptors = opendir(path);
    if (!descriptors) return false;
    bool is_held = false;
    for (const struct dirent *entry; !is_held && (entry = readdir(descriptors));) {
        char text[TEXT_SIZE];
        if (entry->d_name[0] == '.') continue;
        is_held = read_text(dirfd(descriptors), entry->d_name, text) ? may_write_to(text, id)
                                                                     : errno != ENOENT;
    }
    closedir(descriptors);
    return !is_held;
}
