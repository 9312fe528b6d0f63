/* Where a failure of the store becomes a log line and an errno; see fs_fault. */
#pragma once

#include <pthread.h>

#include "fs/core/fs.h"

enum {
    RECENT_FAULTS = 64,
    FAULT_MOUNT_POINT_SIZE = 128,
};

/* The kernel repeats a failed read, and the committer a failed commit. Remembering recent failures
 * keeps those repeats out of the log. */
struct recent_faults {
    pthread_mutex_t mu;
    struct recent_fault {
        struct fs_ref file;
        int code;
        int64_t quiet_until_ns;
    } slots[RECENT_FAULTS];
    char mount_point[FAULT_MOUNT_POINT_SIZE]; /* Of the main tree only. */
};

/* From now on the log gives paths below `dir`, where the main tree is mounted, unless that is too
 * long for a line. */
void fault_set_mount_point(struct fs *fs, const char *dir);

/* fs_fault for rows that are readable but contradict each other. */
int fault_inconsistent(struct fs *fs, struct fs_ref file, const char *what);

/* Goes the other way: makes an error of the errno that a function of fs.h gave. */
static inline int fault_describe(int code, const char *doing, vv_error *err) {
    errno = -code;
    return vv_fail_errno(err, "%s", doing);
}
