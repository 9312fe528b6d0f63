/* How `varve run` talks to the daemon: by ioctl on any directory of the mount. Unlike the control
 * socket, that is open to every user of the mount, and to a sandbox that sees nothing else.
 *
 * The layouts are the same for 32 and 64 bits. An ioctl's number includes its argument's size, so a
 * daemon with another layout answers ENOTTY. */
#pragma once

#include <sys/ioctl.h>

#include "fs/core/actor_rows.h"

enum {
    RUN_IOCTL_TYPE = 0xeb,
    RUN_SUMMARY_LINES = 5,
    RUN_SUMMARY_PATH_SIZE = 511,
};

/* The caller becomes the run's supervisor, and then gives itself the tag (fs/core/processes.h). */
struct run_begin {
    uint64_t tag;
    char name[RUN_MAX_NAME + 1];
    char program[RUN_MAX_NAME + 1];

    uint32_t number; /* The rest is the answer. */
    vv_error err;    /* Its code is 0 after success. */
};

struct run_summary {
    uint64_t created;
    uint64_t changed;
    uint64_t renamed;
    uint64_t deleted;
    uint64_t unlisted; /* Of all those, the ones that no line stands for. */
    /* The first few, if the caller may read the past. Those that are unused have no letter. */
    struct run_summary_line {
        uint64_t inside; /* Changes in the directory for which this line stands too. */
        char letter;
        bool is_directory;
        /* From the directory that was asked. One that does not fit is cut short. */
        char path[RUN_SUMMARY_PATH_SIZE];
        char old_path[RUN_SUMMARY_PATH_SIZE];
    } lines[RUN_SUMMARY_LINES];
};

/* Only for the supervisor and its parent. The first to ask sets the status. */
struct run_end {
    uint64_t tag;
    int32_t status; /* As in struct run. */
    uint32_t wants_summary;

    struct run_summary summary; /* The rest is the answer. */
    struct run_summary after_exit;
    bool has_ended;       /* If so, any error is the summary's. */
    bool is_other_user;   /* Neither the mount's owner nor root, and so unable to undo. */
    bool left_no_history; /* It has changed files without history, which no summary shows. */
    bool is_remembered;   /* Else left_no_history may be wrongly false, as after a remount. */
    vv_error err;
};

#define RUN_IOCTL_BEGIN _IOWR(RUN_IOCTL_TYPE, 1, struct run_begin)
#define RUN_IOCTL_END _IOWR(RUN_IOCTL_TYPE, 2, struct run_end)
