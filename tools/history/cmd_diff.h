/* The output of `varve diff`, which the dry runs of restore and purge share. */
#pragma once

#include "tools/common/control_client.h"

/* Prints each Difference as a line. */
extern const struct listener diff_printer;
