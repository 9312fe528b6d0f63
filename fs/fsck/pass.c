#include "fs/fsck/pass.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cancel.h"

int pass_ignore(void *context, const struct problem *problem, vv_error *err) {
    (void)context, (void)problem, (void)err;
    return 0;
}

int pass_note(const struct pass *p, struct problem problem, vv_error *err, const char *format,
              ...) {
    char message[sizeof err->msg];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    problem.message = message;
    return p->on_problem(p->context, &problem, err);
}

static int scan(const struct pass *p, struct varve_query query, history_visitor *visit,
                void *context, vv_error *err) {
    query.as_of = p->as_of;
    if (p->is_past)
        return history_scan(
            p->rows,
            &(struct history_query){.cells = query, .within = p->window, .with_purged = true},
            visit, context, err);
    struct varve_scan *cells = NULL;
    int rc = varve_scan_open(pass_table(p), &query, &cells, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(cells, &cell, err)) > 0;)
        rc = cancel_check(err) < 0 ? vv_error_code(err) : visit(context, &cell, p->window, err);
    varve_scan_close(cells);
    return rc;
}

int pass_scan_ids(const struct pass *p, uint64_t first, uint64_t end, uint64_t families,
                  history_visitor *visit, void *context, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = {.from_row = rows_id_key(&from, first),
                                      .to_row = rows_id_key(&to, end),
                                      .families = families};
    return scan(p, query, visit, context, err);
}

int pass_scan_row(const struct pass *p, vv_slice row, enum rows_family family,
                  history_visitor *visit, void *context, vv_error *err) {
    const struct varve_query query = {
        .from_row = row, .one_row = true, .families = FAMILY_BIT(family)};
    return scan(p, query, visit, context, err);
}

static int stop(void *context, const struct varve_cell *cell, struct period period, vv_error *err) {
    (void)context, (void)cell, (void)period, (void)err;
    return 1;
}

int pass_has_cells(const struct pass *p, uint64_t first, uint64_t families, vv_error *err) {
    return pass_scan_ids(p, first, PASS_ID_END, families, stop, NULL, err);
}

/* ---- Stepping over damage ---- */

struct progress {
    const struct pass_hooks *hooks;
    uint64_t id; /* The last that was reached. */
    bool has_visitor_failed;
};

static int advance(void *context, const struct varve_cell *cell, struct period period,
                   vv_error *err) {
    struct progress *at = context;
    at->id = rows_id_of(cell->column.row);
    const int rc = at->hooks->on_cell(at->hooks->context, cell, period, err);
    at->has_visitor_failed = rc < 0;
    return rc;
}

static bool can_start_at(const struct pass *p, uint64_t id, uint64_t families) {
    vv_error ignored;
    return id >= PASS_ID_END || !is_bad_file(pass_has_cells(p, id, families, &ignored));
}

/* A failed read does not say how far the damage reaches: gallop past it, and bisect back. */
static uint64_t find_end_of_damage(const struct pass *p, uint64_t bad, uint64_t families) {
    uint64_t good = bad + 1;
    for (uint64_t step = 2; !can_start_at(p, good, families); step *= 2) {
        bad = good;
        good += step;
    }
    while (good - bad > 1) {
        const uint64_t middle = bad + (good - bad) / 2;
        *(can_start_at(p, middle, families) ? &good : &bad) = middle;
    }
    return good;
}

static int scan_over_damage(const struct pass *p, uint64_t first, uint64_t end, uint64_t families,
                            const struct pass_hooks *hooks, vv_error *err) {
    for (struct progress at = {.hooks = hooks, .id = first}; at.id < end;) {
        const int rc = pass_scan_ids(p, at.id, end, families, advance, &at, err);
        if (at.has_visitor_failed || !is_bad_file(rc)) return rc;
        const uint64_t bad = at.id;
        at.id = find_end_of_damage(p, bad, families);
        at.id = VV_MIN(at.id, end);
        if (hooks->on_gap && hooks->on_gap(hooks->context, bad, at.id, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int pass_scan_all(const struct pass *p, uint64_t families, const struct pass_hooks *hooks,
                  vv_error *err) {
    if (!p->only) return scan_over_damage(p, 0, PASS_ID_END, families, hooks, err);
    uint64_t id = 0; /* That lists the orphans. */
    do {
        const uint64_t first = id;
        while (id_set_has(p->only, id + 1)) id++;
        const int rc = scan_over_damage(p, first, id + 1, families, hooks, err);
        if (rc != 0) return rc;
    } while ((id = id_set_next(p->only, id)));
    return 0;
}
