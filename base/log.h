/* Messages that have no caller to return to. */
#pragma once

#include "base/error.h"

enum vv_log_level {
    VV_LOG_ERROR,
    VV_LOG_WARNING,
    VV_LOG_INFO,
};

/* Gets one line, escaped for a terminal and without a newline, from any thread. */
typedef void vv_log_sink(enum vv_log_level level, const char *line);

/* NULL restores the default, which writes errors and warnings to standard error. */
void vv_log_to(vv_log_sink *sink);
void vv_log(enum vv_log_level level, const char *format, ...) VV_PRINTF(2, 3);
