#include "fs/fsck/name_pairs.h"

#include <xxhash.h>

#include "fs/history/retained.h"

int name_cell_decode(const struct varve_cell *cell, struct name_cell *out, vv_error *err) {
    const uint64_t row_id = rows_id_of(cell->column.row);
    struct fs_entry entry = {.id = row_id};
    out->name.dir = row_id;
    char *const name = out->name.name;
    if ((cell->column.family == FAMILY_ENTRY
             ? rows_decode_entry(cell, name, &entry, err)
             : rows_decode_link(cell, &out->name.dir, name, err)) < 0)
        return vv_error_code(err);
    out->id = entry.id;
    out->type = entry.type;
    const uint64_t dir = out->name.dir;
    if (out->id < FS_FIRST_ID || (dir < FS_FIRST_ID && dir != FS_ROOT_ID) || dir >= PASS_ID_END ||
        !fs_name_is_valid(name))
        return vv_fail(err, -EBADMSG, "an impossible name");
    return 0;
}

void name_pairs_add(struct name_pairs *pairs, const struct name_cell *half, bool is_entry,
                    struct period period) {
    const uint64_t numbers[] = {half->name.dir, half->id, half->type};
    const uint64_t hash = XXH3_64bits_withSeed(half->name.name, strlen(half->name.name),
                                               XXH3_64bits(numbers, sizeof numbers));
    /* A difference, so that two periods that meet sum as the one that they make. */
    const uint64_t amount = XXH3_64bits_withSeed(&period.from, sizeof period.from, hash) -
                            XXH3_64bits_withSeed(&period.until, sizeof period.until, hash);
    pairs->sums[half->id % NAME_PAIR_SUMS] += is_entry ? amount : -amount;
}

struct search {
    const struct name_cell *half;
    struct period period;
    int64_t unmatched_ns;
};

static int match(void *context, const struct varve_cell *cell, struct period period,
                 vv_error *err) {
    struct search *s = context;
    struct name_cell other;
    if (name_cell_decode(cell, &other, err) < 0 || other.id != s->half->id ||
        !same_name(link_name_of(&other.name), link_name_of(&s->half->name)))
        return 0;
    const int64_t shared =
        VV_MIN(period.until, s->period.until) - VV_MAX(period.from, s->period.from);
    s->unmatched_ns -= VV_MAX(shared, 0);
    return s->unmatched_ns == 0;
}

/* Returns whether the other half is missing for some of the period. */
static int is_alone(const struct pass *p, const struct name_cell *half, bool is_entry,
                    struct period period, vv_error *err) {
    struct search s = {half, period, period.until - period.from};
    struct rows_key row;
    const int rc = is_entry
                       ? pass_scan_row(p, rows_id_key(&row, half->id), FAMILY_LINK, match, &s, err)
                       : pass_scan_row(p, rows_entry_key(p->rows, &row, link_name_of(&half->name)),
                                       FAMILY_ENTRY, match, &s, err);
    return rc < 0 ? ignore_damage(rc) : s.unmatched_ns > 0;
}

static int has_other_type(const struct pass *p, const struct name_cell *entry, struct period period,
                          vv_error *err) {
    struct fs_attr attr;
    const int found =
        rows_get_attr(p->rows, (struct fs_ref){entry->id, pass_time(p, period)}, &attr, err);
    return found > 0 ? (attr.mode & S_IFMT) != entry->type : ignore_damage(found);
}

/* Inodes whose whole life is lost are dropped in steps: their entries, and then their links. A
 * crash in between leaves links in directories that have lost that time, or that have no path. */
static int is_half_dropped(const struct pass *p, const struct name_cell *link, struct period period,
                           vv_error *err) {
    struct retained retained;
    const struct fs_ref dir = {link->name.dir, period.from};
    int rc = retained_open(p->rows, p->as_of, &retained, err);
    if (rc == 0 && !retained_is_uniform(&retained) && period.until != VARVE_FOREVER) {
        rc = retained_state_of(&retained, dir, err);
        if (rc == RETAINED_KEPT) {
            rc = links_lead_to(p->rows, (struct fs_ref){FS_ROOT_ID, dir.as_of}, dir.id, err);
            rc = rc < 0 ? rc : !rc;
        }
    }
    retained_close(&retained);
    return rc;
}

struct verification {
    const struct name_pairs *pairs;
    const struct pass *pass;
};

static int verify_cell(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    const struct verification *j = context;
    const struct pass *const p = j->pass;
    const bool is_entry = cell->column.family == FAMILY_ENTRY;
    struct name_cell half;
    if (name_cell_decode(cell, &half, err) < 0 || !name_is_covered(p, &half) ||
        j->pairs->sums[half.id % NAME_PAIR_SUMS] == 0)
        return 0;
    struct problem problem = {is_entry ? FSCK_ENTRY : FSCK_LINK, half.id, period, cell, NULL};
    int rc = is_alone(p, &half, is_entry, period, err);
    if (rc > 0 && p->is_past) {
        const int is_gone =
            is_entry ? rows_is_purged(p->rows, cell, err) : is_half_dropped(p, &half, period, err);
        if (is_gone != 0) return ignore_damage(VV_MIN(is_gone, 0));
    }
    if (rc > 0)
        return pass_note(p, problem, err, "%s",
                         is_entry ? "an entry's inode is missing, or has no link back to it"
                                  : "it links back to an entry that is missing");
    if (rc == 0 && is_entry) rc = has_other_type(p, &half, period, err);
    problem.kind = FSCK_TYPE;
    return rc > 0 ? pass_note(p, problem, err, "its entry gives another type") : rc;
}

int name_pairs_verify(const struct name_pairs *pairs, const struct pass *p, vv_error *err) {
    bool is_even = true;
    for (size_t i = 0; i < NAME_PAIR_SUMS; i++) is_even &= pairs->sums[i] == 0;
    if (is_even || !p->has_seed) return 0;
    const struct pass_hooks hooks = {&(struct verification){pairs, p}, verify_cell, NULL};
    return pass_scan_all(p, FAMILY_BIT(FAMILY_ENTRY) | FAMILY_BIT(FAMILY_LINK), &hooks, err);
}
