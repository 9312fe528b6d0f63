#include "table/disk_sizes.h"

#include "region/catalog/loss_records.h"
#include "table/db.h"
#include "table/system_tables.h"

struct disk_sizes disk_sizes_open(struct varve *db) {
    struct disk_sizes sizes = {system_store(db), 1};
    struct varve_statistics statistics = {0};
    region_set_statistics(sizes.store->regions, &statistics);
    if (statistics.cell_bytes < statistics.cell_raw_bytes)
        sizes.per_cell_byte = (double)statistics.cell_bytes / (double)statistics.cell_raw_bytes;
    return sizes;
}

uint64_t disk_sizes_of_blob(const struct disk_sizes *sizes, const struct varve_blob *blob) {
    struct pack_record record;
    vv_error ignored;
    return blob->pack != LOST_PACK && packs_find(sizes->store->packs, blob, &record, &ignored) > 0
               ? record.size
               : 0;
}
