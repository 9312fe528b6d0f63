/* This runs for every new process, where printf and strtol would cost more than all the rest. */
#include "fs/core/proc_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/macros.h"
#include "base/run_tag.h"

#define KERNEL_PF_FORKNOEXEC 0x40

enum {
    HEAD_BYTES = 512, /* Of status or stat. What we need is near the start. */
    LIMITS_BYTES = 2048,
    WHOLE_STATUS_BYTES = 8192,
    STAT_PARENT = 4, /* The numbers of fields, as in proc(5). */
    STAT_FLAGS = 9,
};

/* Closes the file, which may be -1. Returns the length. */
static size_t take_text(int fd, char *out, size_t size) {
    const ssize_t len = fd < 0 ? 0 : read(fd, out, size - 1);
    if (fd >= 0) close(fd);
    out[VV_MAX(len, 0)] = '\0';
    return (size_t)VV_MAX(len, 0);
}

/* The line lists the process's ids, from that in the pid namespace of /proc down to its own. */
static bool is_in_namespace_of_proc(int status_fd) {
    static const char label[] = "\nNSpid:\t";
    char text[WHOLE_STATUS_BYTES];
    if (take_text(status_fd, text, sizeof text) == 0) return false;
    const char *const line = strstr(text, label);
    const char *const ids = line ? line + strlen(label) : "";
    return ids[strcspn(ids, "\t\n")] != '\t';
}

static bool proc_is_ours;

static void examine_proc(void) {
    proc_is_ours = is_in_namespace_of_proc(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
}

int process_open_file(pid_t pid, const char *name) {
    static const char top[] = "/proc/";
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, examine_proc);
    if (!proc_is_ours || pid <= 0) return -1;
    char path[sizeof "/proc/2147483647/cmdline"];
    char *const slash = path + strlen("/proc/2147483647");
    VV_ASSERT(strlen(name) <= strlen("cmdline"));
    *slash = '/';
    memcpy(slash + 1, name, strlen(name) + 1);
    char *digits = slash;
    for (unsigned rest = (unsigned)pid; rest > 0; rest /= 10) *--digits = (char)('0' + rest % 10);
    char *const start = digits - (sizeof top - 1);
    memcpy(start, top, sizeof top - 1);
    return open(start, O_RDONLY | O_CLOEXEC);
}

bool process_shares_our_pids(pid_t pid) {
    return is_in_namespace_of_proc(process_open_file(pid, "status"));
}

bool process_read_comm(int comm_fd, char out[static PROGRAM_COMM_SIZE]) {
    memset(out, 0, PROGRAM_COMM_SIZE);
    const ssize_t len = pread(comm_fd, out, PROGRAM_COMM_SIZE, 0);
    if (len > 0) out[len - 1] = '\0'; /* In place of the newline. */
    return len > 0;
}

static uint32_t number_at(const char *digits) {
    uint32_t number = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = 10 * number + (uint32_t)(*digits - '0');
    return number;
}

/* Returns the value of the next line of a status that has this label, or "". The first line, which
 * is never wanted, has the only text that the process chooses, and no newline within it. */
static const char *find_line(const char *text, const char *label) {
    const size_t len = strlen(label);
    while ((text = strchr(text, '\n')))
        if (*++text == *label && strncmp(text, label, len) == 0) return text + len;
    return "";
}

struct process_status process_status(pid_t thread) {
    char text[HEAD_BYTES];
    (void)take_text(process_open_file(thread, "status"), text, sizeof text);
    const char *const process = find_line(text, "Tgid:\t");
    return (struct process_status){.process = (pid_t)number_at(process),
                                   .parent = (pid_t)number_at(find_line(process, "PPid:\t"))};
}

static const char *skip_fields(const char *text, int count) {
    for (; count > 0 && *text; text++) count -= *text == ' ';
    return text;
}

/* Signal 0 is never sent, and the call finds nothing unless the thread leads its process. */
static bool is_main_thread(pid_t thread) {
    return tgkill(thread, thread, 0) == 0 || errno == EPERM;
}

struct process_status process_status_of_sender(pid_t thread) {
    char text[HEAD_BYTES];
    const size_t len = take_text(process_open_file(thread, "stat"), text, sizeof text);
    const char *const second = memrchr(text, ')', len);
    if (!second) return (struct process_status){0};
    const char *const parent = skip_fields(second, STAT_PARENT - 2);
    const bool has_done_no_exec =
        number_at(skip_fields(parent, STAT_FLAGS - STAT_PARENT)) & KERNEL_PF_FORKNOEXEC;
    /* Nor has a new thread, and only status says which process that belongs to. */
    if (has_done_no_exec && !is_main_thread(thread)) return process_status(thread);
    return (struct process_status){thread, (pid_t)number_at(parent), has_done_no_exec};
}

uint32_t process_real_uid(pid_t pid) {
    char text[HEAD_BYTES];
    (void)take_text(process_open_file(pid, "status"), text, sizeof text);
    const char *const uid = find_line(text, "Uid:\t");
    return *uid ? number_at(uid) : UINT32_MAX;
}

bool process_is_alive(pid_t pid) {
    char text[HEAD_BYTES];
    (void)take_text(process_open_file(pid, "status"), text, sizeof text);
    const char state = *find_line(text, "State:\t");
    return state && state != 'Z';
}

pid_t process_parent(pid_t pid) {
    return process_status(pid).parent;
}

/* prlimit costs a tenth of what /proc does, but tells an ordinary user only about their own. */
static uint64_t hard_limit_of(pid_t pid) {
    static const char label[] = "\nMax file locks";
    struct rlimit limit;
    if (prlimit(pid, RUN_TAG_RESOURCE, NULL, &limit) == 0) return limit.rlim_max;
    char text[LIMITS_BYTES];
    (void)take_text(process_open_file(pid, "limits"), text, sizeof text);
    const char *soft = strstr(text, label);
    if (!soft) return 0;
    soft += strlen(label);
    soft += strspn(soft, " ");
    return strtoull(soft + strcspn(soft, " "), NULL, 10);
}

uint64_t process_tag(pid_t pid) {
    const uint64_t hard = pid > 0 ? hard_limit_of(pid) : 0;
    return run_tag_is_valid(hard) ? hard : 0;
}
