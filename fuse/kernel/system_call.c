#include "fuse/kernel/system_call.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/env/proc.h"
#include "base/macros.h"
#include "fuse/kernel/loop.h"

enum {
    TEXT_SIZE = 256,
    MAX_TRIES = 2000, /* A thread that has sent a request needs a moment to fall asleep. */
    EAGER_TRIES = 8,
    PAUSE_US = 50,
    PIECE_BYTES = 4096, /* No page is smaller. */
};

struct call_kind {
    long number;
    enum system_call_effect effect;
    unsigned path;       /* Which argument. */
    unsigned open_flags; /* Likewise, or 0 if it has none. */
    bool is_open;
};

#define MAKES(call, at)                                                                            \
    { .number = SYS_##call, .effect = SYSTEM_CALL_MAKES_NAME, .path = (at) }
#define SETS(call, at)                                                                             \
    { .number = SYS_##call, .effect = SYSTEM_CALL_SETS_ATTRIBUTES, .path = (at) }

static const struct call_kind kinds[] = {
    {SYS_openat, SYSTEM_CALL_MAKES_NAME, 1, 2, true},
    MAKES(mkdirat, 1),
    MAKES(mknodat, 1),
    MAKES(symlinkat, 2),
    MAKES(linkat, 3),
    MAKES(renameat2, 3),
    SETS(fchmodat, 1),
    SETS(fchownat, 1),
    SETS(utimensat, 1),
#ifdef SYS_renameat
    MAKES(renameat, 3),
#endif
#ifdef SYS_open
    {SYS_open, SYSTEM_CALL_MAKES_NAME, 0, 1, true},
    {SYS_creat, SYSTEM_CALL_MAKES_NAME, 0, 0, true},
    MAKES(mkdir, 0),
    MAKES(mknod, 0),
    MAKES(symlink, 1),
    MAKES(link, 1),
    MAKES(rename, 1),
    SETS(chmod, 0),
    SETS(chown, 0),
    SETS(lchown, 0),
#endif
};

static int open_proc_file(pid_t thread, const char *name) {
    return open(process_path(thread, name).text, O_RDONLY | O_CLOEXEC);
}

static bool read_call(pid_t thread, char text[static TEXT_SIZE]) {
    const int fd = open_proc_file(thread, "syscall");
    if (fd < 0) return false;
    bool is_asleep = false;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        const ssize_t len = pread(fd, text, TEXT_SIZE - 1, 0);
        if (len <= 0) break;
        text[len] = '\0';
        is_asleep = strcmp(text, "running\n") != 0;
        if (is_asleep) break;
        (void)(tries < EAGER_TRIES ? sched_yield() : usleep(PAUSE_US));
    }
    close(fd);
    return is_asleep;
}

static bool is_program(pid_t thread, const char *name) {
    const int fd = open_proc_file(thread, "comm");
    if (fd < 0) return false;
    char text[TEXT_SIZE] = "";
    const ssize_t len = read(fd, text, sizeof text - 1);
    close(fd);
    return len == (ssize_t)strlen(name) + 1 && strncmp(text, name, strlen(name)) == 0;
}

bool system_call_is_mkdir_or_rmdir(pid_t thread) {
    char text[TEXT_SIZE];
    if (is_program(thread, "mkdir")) return true;
    if (!read_call(thread, text)) return is_program(thread, "rmdir");
    const long call = strtol(text, NULL, 10);
#ifdef SYS_mkdir
    if (call == SYS_mkdir || call == SYS_rmdir) return true;
#endif
    return call == SYS_mkdirat || call == SYS_unlinkat;
}

/* A script that is run directly gives the process its own name, so this goes by the executable. */
bool system_call_is_hidden_in_python(pid_t thread) {
    char text[TEXT_SIZE];
    char program[PATH_MAX] = "";
    return !read_call(thread, text) &&
           readlink(process_path(thread, "exe").text, program, sizeof program - 1) > 0 &&
           strncmp(basename(program), "python", strlen("python")) == 0;
}

/* Returns NULL unless it is in the table. The text is the call's number, and then its arguments in
 * hexadecimal. */
static const struct call_kind *parse_call(char *text, uint64_t *path_address) {
    char *rest = text;
    const long number = strtol(rest, &rest, 10);
    uint64_t arguments[4];
    for (size_t i = 0; i < VV_COUNT(arguments); i++) arguments[i] = strtoull(rest, &rest, 16);
    for (const struct call_kind *kind = kinds; kind < kinds + VV_COUNT(kinds); kind++) {
        if (kind->number != number) continue;
        *path_address = arguments[kind->path];
        return !kind->open_flags || arguments[kind->open_flags] & O_CREAT ? kind : NULL;
    }
    return NULL;
}

bool system_call_opens_to_create(pid_t thread) {
    uint64_t unused;
    char text[TEXT_SIZE];
    const struct call_kind *const kind = read_call(thread, text) ? parse_call(text, &unused) : NULL;
    return kind && kind->is_open;
}

/* A page at a time, so as to touch none that the kernel has not just read. */
static bool read_string(int memory_fd, uint64_t address, char out[static PATH_MAX]) {
    for (size_t len = 0; len < PATH_MAX;) {
        const size_t wanted = VV_MIN(PIECE_BYTES - (address + len) % PIECE_BYTES, PATH_MAX - len);
        const ssize_t got = pread(memory_fd, out + len, wanted, (off_t)(address + len));
        if (got <= 0) return false;
        if (memchr(out + len, '\0', (size_t)got)) return true;
        len += (size_t)got;
    }
    return false;
}

enum system_call_effect system_call_read_path(pid_t thread, char out[static PATH_MAX]) {
    char text[TEXT_SIZE];
    if (!read_call(thread, text))
        return is_program(thread, "mkdir") ? SYSTEM_CALL_OF_MKDIR : SYSTEM_CALL_OTHER;
    uint64_t address = 0;
    const struct call_kind *const kind = parse_call(text, &address);
    const int fd = kind ? open_proc_file(thread, "mem") : -1;
    if (fd < 0) return SYSTEM_CALL_OTHER;
    loop_hand_over();
    const bool is_read = read_string(fd, address, out);
    close(fd);
    return is_read ? kind->effect : SYSTEM_CALL_OTHER;
}
