/* Where a failure of the store becomes a log line and an errno; see fs_fault. */
#pragma once

#include <pthread.h>

#include "fs/core/fs.h"

enum {
    RECENT_FAULTS = 64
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
};

/* fs_fault for rows that are readable but contradict each other. */
int fault_inconsistent(struct fs *fs, struct fs_ref file, const char *what);

/* Goes the other way: makes an error of the errno that a function of fs.h gave. */
static inline int fault_describe(int code, const char *doing, vv_error *err) {
    errno = -code;
    return vv_fail_errno(err, "%s", doing);
}
