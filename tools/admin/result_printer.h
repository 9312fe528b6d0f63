/* Shows an answer of titled tables as it comes: in columns, or as one JSON object with an array of
 * objects under each title. */
#pragma once

#include "tools/common/control_client.h"

int result_printer_show(const struct target *target, const Wire__Request *request, bool as_json,
                        vv_error *err);
