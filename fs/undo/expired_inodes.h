/* Removes the deleted inodes whose whole life lay in times that their directories have lost, such
 * as all that was ever in an ignored directory. Their names go too. */
#pragma once

#include "fs/history/id_set.h"
#include "fs/history/retained.h"

/* Fills an empty set with those among the candidates, and among the directories above them. A
 * directory counts only if all that it ever held does. */
int expired_inodes_find(const struct rows *rows, struct retained *retained,
                        const struct id_set *candidates, struct id_set *out, vv_error *err);

/* Returns whether dropping them would free enough for what it would have to write. */
int expired_inodes_are_worthwhile(const struct rows *rows, const struct id_set *expired,
                                  vv_error *err);

int expired_inodes_drop(const struct rows *rows, const struct id_set *expired, vv_error *err);
