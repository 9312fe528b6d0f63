/* Works out, without changing anything, which bytes some readable times do not need. */
#ifndef VARVE_TABLE_HOLDINGS_H
#define VARVE_TABLE_HOLDINGS_H

#include "region/retention/thinning.h"

/* About how many bytes would be freed if retention thinned like this now. */
int holdings_estimate(struct varve *db, const struct varve_policy *policy,
                      struct time_window sacrificed, uint64_t *bytes, vv_error *err);

#endif
