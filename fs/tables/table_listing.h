#ifndef VARVE_FS_TABLES_TABLE_LISTING_H
#define VARVE_FS_TABLES_TABLE_LISTING_H

#include "fs/tables/table_files.h"

void listings_abandon(struct tables *t); /* Closes them all. */

#endif
