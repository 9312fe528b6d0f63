/* Measures the history that counts toward a quota, and thins it when it is over the limit. */
#pragma once

#include "fs/core/quotas.h"

/* Changes nothing. */
int quota_measure_history(const struct rows *rows, uint64_t dir, uint64_t *bytes, vv_error *err);

extern const struct history_meter *const quota_meter;
