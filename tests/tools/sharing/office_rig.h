/* An office on a shared mount: ann and bob are in the team, and eve is not. Whatever ann must not
 * learn has "secret" in it. */
#pragma once

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

#define ANN "60001"
#define BOB "60002"
#define EVE "60003"
#define TEAM "60100"

/* Mounts, with the folders "team" (setgid, for the team), "tmp" (sticky) and "ann" (hers). */
void office_open(void **state);

/* Each runs a script in the mount, and returns its output. In it, `ends STATUS COMMAND...` checks
 * the command's exit status, and prints what it has written to either stream. */
const char *ann(const char *script);
const char *bob(const char *script);
const char *admin(const char *script);

/* `expected` is the owner, group and mode in octal, as in "0:0 644". */
void assert_owner_and_mode(const char *path, const char *expected);
void assert_no_secret(const char *output);
