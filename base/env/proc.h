/* The machine's processes, as far as /proc shows them to this one. Nothing here sends a request to
 * any filesystem's daemon or server. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Visits each process. A non-zero result ends that, and is returned. */
typedef int process_visitor(void *context, pid_t pid);
int processes_visit(process_visitor *visit, void *context);

struct process_path {
    char text[sizeof "/proc/2147483647/map_files/ffffffffffffffff-ffffffffffffffff"];
};

struct process_path process_path(pid_t pid, const char *name); /* Of one of its files in /proc. */

struct process_name {
    char text[sizeof "sixteen bytes at most (pid 2147483647)"];
};

struct process_name process_name(pid_t pid);

enum file_use_kind {
    FILE_USE_DIRECTORY, /* As its working directory or its root. */
    FILE_USE_DESCRIPTOR,
    FILE_USE_MAPPING, /* A running program is one. */
};

struct file_use {
    pid_t pid;
    enum file_use_kind kind;
    uint64_t inode;
    uint64_t mount_id;        /* 0 for a mapping, and before Linux 5.8. */
    struct process_path link; /* A symlink to the file. */
};

enum use_filter {
    USES_ALL,
    USES_WRITING, /* Descriptors and shared mappings through which it could write. */
};

/* Visits the uses of that device's files, a process at a time. */
typedef void file_use_visitor(void *context, const struct file_use *use);
void processes_visit_uses(dev_t device, enum use_filter filter, file_use_visitor *visit,
                          void *context);
