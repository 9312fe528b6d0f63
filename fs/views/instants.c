#include "fs/views/instants.h"

#include "fs/core/rows.h"
#include "region/catalog/retention_rules.h"

int instant_fix(struct varve *db, int64_t *time, vv_error *err) {
    const int rc = varve_fix_past(db, *time, err);
    if (!fs_is_unwritable(rc)) return rc;
    const int64_t last = varve_last_commit(db);
    if (last >= *time) return rc;
    *time = last;
    return varve_fix_past(db, last, err);
}

enum precision {
    PRECISE, /* As varve prints it, or in Unix time. */
    ROUGH,
};

/* One directory that keeps every instant for long must not make "3d-ago" a time that all the others
 * have given up. So a rough time goes by the store's policy, as far back as that reaches. */
static int64_t last_kept(const struct rows *rows, int64_t time, enum precision precision) {
    struct varve_retention policy;
    (void)varve_retention_get_tiers(rows->db, NULL, &policy);
    const int64_t reach_ns = policy_thinned_reach_ns(&policy);
    const bool is_within = reach_ns == VARVE_FOREVER || time >= varve_time_ago(rows->db, reach_ns);
    const int64_t of_store =
        precision == ROUGH && is_within ? varve_readable_before(rows->db, NULL, time) : 0;
    return of_store ? of_store : varve_readable_before(rows->db, rows->table, time);
}

static int instant_at(struct fs *fs, int64_t time, enum precision precision, struct instant *out,
                      vv_error *err) {
    const struct rows *const rows = fs_rows(fs);
    int64_t fixed = time;
    if (instant_fix(rows->db, &fixed, err) < 0) return vv_error_code(err);
    const int64_t kept = last_kept(rows, fixed, precision);
    if (kept == 0) return vv_fail(err, -ERANGE, "that time is before the retained history begins");
    *out = (struct instant){kept, kept == time};
    return 0;
}

/* "now" must not fall back to an earlier time. So if a commit and thinning remove the time just
 * taken, this takes a new one. */
static int find_now(struct fs *fs, struct instant *out, vv_error *err) {
    const struct rows *const rows = fs_rows(fs);
    if (fs_commit(fs, err) < 0) return vv_error_code(err);
    for (;;) {
        const int64_t now = varve_now(rows->db);
        int64_t time = now;
        if (instant_fix(rows->db, &time, err) < 0) return vv_error_code(err);
        *out = (struct instant){time, time == now};
        if (varve_readable_before(rows->db, rows->table, time) == time) return 0;
    }
}

static int find_snapshot(struct varve *db, const char *name, struct instant *out, vv_error *err) {
    out->is_exact = true;
    const int found = varve_snapshot_find(db, name, &out->time, err);
    if (found != 0) return VV_MIN(found, 0);
    return vv_fail(err, -ENOENT, "it is neither a time, such as 10m-ago, nor a snapshot");
}

int instant_find_snapshot(struct varve *db, const char *text, int64_t *time, vv_error *err) {
    return time_is_reserved(text) || snapshot_name_check(text, err) < 0
               ? 0
               : varve_snapshot_find(db, text, time, err);
}

int instant_parse(struct varve *db, const char *text, struct parsed_time *out, vv_error *err) {
    const int64_t now = time_system_now();
    vv_error refusal;
    const int is_time = time_parse(text, now, out, &refusal);
    if (is_time == 0 || time_is_bare_word(text)) return 0;
    const int is_name = instant_find_snapshot(db, text, &(int64_t){0}, err);
    if (is_name != 0) return VV_MIN(is_name, 0);
    if (is_time < 0) *err = refusal;
    if (is_time > 0 && out->kind == TIME_RELATIVE) out->ns = now - out->ns;
    return is_time;
}

int instant_find(struct fs *fs, const char *text, struct instant *out, vv_error *err) {
    struct varve *const db = fs_rows(fs)->db;
    struct parsed_time parsed;
    const int is_time = instant_parse(db, text, &parsed, err);
    if (is_time <= 0) return is_time < 0 ? is_time : find_snapshot(db, text, out, err);
    if (parsed.kind == TIME_NOW) return find_now(fs, out, err);
    if (parsed.kind == TIME_RELATIVE)
        return instant_at(fs, varve_time_ago(db, parsed.ns), ROUGH, out, err);
    const bool is_ours = time_is_canonical(text, parsed.ns);
    return instant_at(fs, is_ours ? parsed.ns : varve_time_of_system(db, parsed.ns),
                      is_ours || *text == '@' ? PRECISE : ROUGH, out, err);
}

int instant_pin(struct fs *fs, const char *text, int64_t *time, struct varve_pin **out,
                vv_error *err) {
    const struct rows *const rows = fs_rows(fs);
    struct instant found = {0};
    int rc = -ERANGE;
    /* Retention may remove the time between the two steps. */
    for (int64_t failed = 0; rc == -ERANGE; failed = found.time) {
        if (instant_find(fs, text, &found, err) < 0) return vv_error_code(err);
        rc = varve_pin(rows->db, rows->table, found.time, out, err);
        if (found.time == failed) break;
    }
    if (rc == 0) *time = found.time;
    return rc;
}
