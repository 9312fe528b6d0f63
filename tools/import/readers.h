/* The readers of the two kinds of file. Each stages a whole file, from its start. A failure names
 * the line. */
#pragma once

#include "tools/import/import_options.h"
#include "tools/import/source.h"
#include "tools/import/stage.h"

int read_csv(struct source *source, const struct import_options *options, struct stage *stage,
             vv_error *err);
int read_json(struct source *source, const struct import_options *options, struct stage *stage,
              vv_error *err);
