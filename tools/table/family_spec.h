/* A family and its settings as one word: FAMILY[:OPT=VALUE,...]. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define FAMILY_SPEC_HELP                                                                           \
    "A FAMILY is NAME[:OPT=VALUE,...]. The options, with the default first:\n"                     \
    "  versions=1|N|all   ttl=forever|90s|10m|48h|14d   version_unit=ms|s|us|ns\n"                 \
    "  compression=zstd|none   bloom=row|rowcol|none   block_size=16K   in_memory=false|true\n"    \
    "  owner=USER   group=GROUP   mode=600   (for others' use of it through a mount)"

/* Cuts up `spec`, and out->name points into it. Settings that it leaves out are those of the
 * namesake in `schema`, which may be NULL, or else the defaults. */
int family_spec_parse(char *spec, const struct varve_schema *schema, struct varve_family *out,
                      vv_error *err);

/* To standard output, with every setting, as family_spec_parse reads it. */
void family_spec_print(const struct varve_family *family);

json_t *family_spec_json(const struct varve_family *family); /* NULL if there is no memory. */
