#include "fs/core/branch_actors.h"

#include "fs/core/branches.h"

enum {
    WORD_BITS = 64
};

bool branch_actors_have(const struct branch_actors *actors, uint32_t number) {
    const size_t word = number / WORD_BITS;
    return word < actors->words.len && (actors->words.at[word] >> number % WORD_BITS & 1);
}

static int add(struct branch_actors *actors, uint32_t number, vv_error *err) {
    while (actors->words.len <= number / WORD_BITS)
        if (!VEC_PUSH(&actors->words, 0)) return vv_fail_memory(err);
    actors->words.at[number / WORD_BITS] |= UINT64_C(1) << number % WORD_BITS;
    return 0;
}

static int search_inode(const struct fs_branch_info *branch, vv_slice row,
                        struct branch_actors *found, vv_error *err) {
    const struct varve_column attributes = {row, FAMILY_META, slice_of_string(ROWS_ATTR)};
    const struct varve_query history = {.from_row = row,
                                        .one_row = true,
                                        .columns = &attributes,
                                        .column_count = 1,
                                        .kind = VARVE_SCAN_HISTORY};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(branch->table, &history, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        if (cell.committed <= branch->forked) continue;
        struct fs_attr attr;
        rc = rows_decode_attr(&cell, &attr, err);
        if (rc > 0) rc = add(found, attr.actor, err);
    }
    varve_scan_close(scan);
    return rc;
}

static int search_branch(void *found, const struct fs_branch_info *branch, vv_error *err) {
    const struct varve_query changes = {
        .families = FAMILY_BIT(FAMILY_META), .kind = VARVE_SCAN_CHANGES, .since = branch->forked};
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(branch->table, &changes, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = search_inode(branch, cell.column.row, found, err);
    varve_scan_close(scan);
    return rc == -ENOENT ? 0 : rc; /* It has just been deleted. */
}

int branch_actors_find(struct fs *any, struct branch_actors *out, vv_error *err) {
    return fs_branch_list(any, search_branch, out, err);
}

void branch_actors_free(struct branch_actors *actors) {
    VEC_FREE(&actors->words);
}
