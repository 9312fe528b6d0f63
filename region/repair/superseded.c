#include "region/repair/superseded.h"

#include "region/cell/discards.h"
#include "region/cell/iter.h"
#include "region/cell/lifespans.h"
#include "region/repair/finding.h"
#include "region/sstable/sorted_file.h"

/* A marker's death is exact, and the discard that made it rewrote all of the family store's files.
 * So a cell that would end it sooner can only be in one of those that were replaced. */

static int has_marker(const struct region *r, struct sorted_file *file, vv_error *err) {
    const struct iter_scope scope = scope_of_all(r->end_row);
    const struct position start = position_of_row(r->from_row);
    struct iter *const it = sorted_iter(file, &scope);
    int found = it ? it->ops->seek(it, &start, err) : vv_fail_memory(err);
    while (found > 0 && !cell_is_marker(&it->cell)) found = it->ops->next(it, err);
    iter_close(it);
    return found;
}

/* The suspect's cell, if it is not NULL, is its first that does not sort before the marker. */
static int is_cut_short(struct lifespans *lifespans, const struct cell *marker,
                        const struct cell *suspect, vv_error *err) {
    int64_t died = CELL_ALIVE;
    if (lifespans_next(lifespans, marker, &died, err) < 0) return vv_error_code(err);
    if (died < marker->died) return 1;
    return suspect && cell_compare(suspect, marker) == 0 &&
           (!cell_is_marker(suspect) || suspect->died < marker->died);
}

static int walk(const struct region *r, struct iter *marked, struct iter *suspect,
                struct lifespans *lifespans, vv_error *err) {
    const struct position start = position_of_row(r->from_row);
    int has_suspect = suspect->ops->seek(suspect, &start, err);
    int found = has_suspect < 0 ? has_suspect : marked->ops->seek(marked, &start, err);
    for (; found > 0; found = marked->ops->next(marked, err)) {
        if (!cell_is_marker(&marked->cell)) continue;
        while (has_suspect > 0 && cell_compare(&suspect->cell, &marked->cell) < 0) {
            has_suspect = lifespans_next(lifespans, &suspect->cell, &(int64_t){0}, err);
            if (has_suspect >= 0) has_suspect = suspect->ops->next(suspect, err);
        }
        if (has_suspect < 0) return has_suspect;
        const int verdict =
            is_cut_short(lifespans, &marked->cell, has_suspect ? &suspect->cell : NULL, err);
        if (verdict != 0) return verdict;
    }
    return found;
}

static int is_superseded(const struct region *r, struct sorted_file *suspect,
                         struct sorted_file *marked, vv_error *err) {
    const struct sorted_origin *const origin = &sorted_file_summary(suspect)->origin;
    /* Later history shows that the discard never got into the manifest. */
    if (suspect == marked ||
        (origin->is_history && origin->through > sorted_file_summary(marked)->origin.through))
        return 0;
    /* Not the family's own rules, whose truncations may end a marker without any cell. */
    const struct gc_rules one_version = gc_rules_first(&(struct varve_family){.versions = 1});
    struct lifespans lifespans;
    lifespans_init(&lifespans, &one_version, LIFESPANS_WHOLE);
    const struct iter_scope scope = scope_of_all(r->end_row);
    struct iter *const markers = sorted_iter(marked, &scope);
    struct iter *const cells = sorted_iter(suspect, &scope);
    const int verdict =
        markers && cells ? walk(r, markers, cells, &lifespans, err) : vv_fail_memory(err);
    iter_close(markers);
    iter_close(cells);
    lifespans_free(&lifespans);
    return verdict;
}

/* In doubt a file stays, and the salvage deals with the damage. */
static int drop_from(const struct region *r, run_list *runs, struct sorted_file *marked,
                     vv_error *err) {
    for (size_t i = runs->len; i-- > 0;) {
        const int verdict = is_superseded(r, runs->at[i].file, marked, err);
        if (verdict < 0 && !is_damage(verdict)) return verdict;
        if (verdict > 0) run_list_remove(runs, i);
    }
    return 0;
}

static int drop_in_store(const struct region *r, struct family_store *s, vv_error *err) {
    for (size_t i = 0; i < s->history.len;) {
        struct sorted_file *const file = s->history.at[i].file;
        const size_t count = s->history.len;
        const int is_marked = has_marker(r, file, err);
        if (is_marked < 0 && !is_damage(is_marked)) return is_marked;
        if (is_marked > 0 &&
            (drop_from(r, &s->live, file, err) < 0 || drop_from(r, &s->history, file, err) < 0))
            return vv_error_code(err);
        i = s->history.len == count ? i + 1 : 0; /* A removal moves the others. */
    }
    return 0;
}

int superseded_drop(struct region *r, vv_error *err) {
    for (uint32_t i = 0; i < r->family_count; i++)
        if (drop_in_store(r, &r->families[i], err) < 0) return vv_error_code(err);
    return 0;
}
