/* What an import tells its user once it has succeeded. */
#ifndef VARVE_TOOLS_IMPORT_REPORT_H
#define VARVE_TOOLS_IMPORT_REPORT_H

#include "tools/import/stage.h"

void report_import(const struct stage *stage);

#endif
