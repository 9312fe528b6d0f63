/* What the commands need of a policy's text beyond the public API. */
#pragma once

#include "varve.h"

/* A text that starts with a plus, such as "+lock:7d", adds to the present policy, or replaces the
 * parts that it names. Any other is copied. For the caller to free; NULL if there is no memory. */
char *policy_text_complete(const char present[static VARVE_RETENTION_TEXT_SIZE], const char *text);
