/* The output of `varve diff`, which the dry runs of restore and purge share. */
#pragma once

#include "tools/common/control_client.h"

/* Prints each Difference as a line, of text or of JSON. */
extern const struct listener diff_printer, diff_json_printer;
