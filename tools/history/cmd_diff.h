/* The output of `varve diff`, which the dry runs of restore and purge share. */
#ifndef VARVE_TOOLS_HISTORY_CMD_DIFF_H
#define VARVE_TOOLS_HISTORY_CMD_DIFF_H

#include "tools/common/control_client.h"

/* Prints each Difference as a line. */
extern const struct listener diff_printer;

#endif
