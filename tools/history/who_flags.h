/* The flags by which log, diff and undo choose changes, and how commands show a user. */
#pragma once

#include <limits.h>

#include "fuse/daemon/requests/user_time.h"
#include "rpc/framing.h"
#include "tools/common/command.h"

extern const struct flag who_run_flag, who_by_flag, who_program_flag;
extern const struct flag who_since_flag, who_until_flag, who_after_exit_flag;

/* The message, and room for what it points to. It borrows from the arguments. */
struct who_flags {
    Wire__Who who;
    Wire__When since;
    Wire__When until;
};

/* A command's check: refuses --by and --program if neither --since nor --run bounds them. */
int who_flags_check(const struct arguments *arguments, vv_error *err);

/* Reads whichever of those flags the command takes. */
int who_flags_parse(const struct arguments *arguments, enum user_time_use use,
                    struct who_flags *out, vv_error *err);

/* The user's name, or else the number. It is valid until the next call. */
const char *who_user_name(uint32_t uid);
