/* A machine as an administrator would set it up, seen only by the test. All of it takes root. */
#pragma once

#include "tests/tools/cli.h"

#define NOBODY "65534"
#define AS_NOBODY(...)                                                                             \
    ARGV("setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", __VA_ARGS__)

/* `uid` is its group too, and `groups` is a list such as "1001,2000". */
#define AS_USER(uid, groups, ...)                                                                  \
    ARGV("setpriv", "--reuid", uid, "--regid", uid, "--groups", groups, __VA_ARGS__)

/* The build directory may be closed to other users, so they run let_nobody_in's copy. */
#define VARVE_AS_NOBODY(...) AS_NOBODY("./varve", __VA_ARGS__)

void require_root(void);
void let_nobody_in(void);

/* For good, in the test's mount namespace: varve is installed, and /dev/fuse is open to all users,
 * as it is on a desktop. Also does let_nobody_in. */
void enter_own_machine(void);
