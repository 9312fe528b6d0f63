/* What the tests of branches put before their scripts. */
#pragma once

#include "tests/tools/history/history_rig.h"

/* $B has the branches, and `branch NAME` makes one. `quiet COMMAND` must succeed, `status COMMAND`
 * prints only the exit status, and after either `said REGEX` checks the standard error. */
#define IN_MOUNT                                                                                   \
    "TOP=$PWD; cd mnt; B=$PWD/.varve/branches; "                                                   \
    "quiet() { \"$@\" >$TOP/out 2>$TOP/err || { cat $TOP/err >&2; return 1; }; }; "                \
    "status() { local s=0; \"$@\" >$TOP/out 2>$TOP/err || s=$?; echo $s; }; "                      \
    "said() { grep -q \"$1\" $TOP/err || cat $TOP/err; }; "                                        \
    "branch() { quiet varve branch create $TOP/mnt \"$@\"; }; "
