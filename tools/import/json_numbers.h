/* Carries JSON's numbers past jansson, which would round them to 64 bits or refuse them: each is
 * replaced by a 0 before parsing, and put back in the text that comes out. */
#ifndef VARVE_TOOLS_IMPORT_JSON_NUMBERS_H
#define VARVE_TOOLS_IMPORT_JSON_NUMBERS_H

#include "base/buf.h"

/* Appends `json` to `out` with a 0 for each number. What is malformed stays, for the parser. */
void json_numbers_mask(vv_slice json, struct buf *out);

/* Takes the first number off *original, the rest of a valid text that was masked, and returns it.
 */
vv_slice json_numbers_take(vv_slice *original);

/* Appends `masked` to `out` with the next number of *original for each 0. */
void json_numbers_unmask(vv_slice masked, vv_slice *original, struct buf *out);

#endif
