#include "fs/history/retained.h"

#include <fnmatch.h>

#include "base/cancel.h"
#include "fs/history/history.h"
#include "region/catalog/tree_rules.h"
#include "table/system_tables.h"

bool retained_has_rules(struct varve *db) {
    struct rules *const rules = system_hold_rules(db);
    const bool has_any = rules && rules->tree_table;
    rules_release(rules);
    return has_any;
}

int retained_open(const struct rows *rows, int64_t as_of, struct retained *out, vv_error *err) {
    /* The rules first, so that no horizon of theirs is later than the present that is pinned. */
    return retained_open_by(rows, system_hold_rules(rows->db), as_of, out, err);
}

/* A rule that is still in force covers the whole of a setup if it covers its start. */
static bool has_ended_ignores(const struct rules *rules) {
    for (size_t i = 0; i < rules->ignores.len; i++)
        if (rules->ignores.at[i].until != VARVE_FOREVER) return true;
    return false;
}

int retained_open_by(const struct rows *rows, struct rules *rules, int64_t as_of,
                     struct retained *out, vv_error *err) {
    *out = (struct retained){.links.rows = rows};
    if (!rules) return vv_fail(err, -ENOTCONN, "the mount did not give its retention rules");
    if (!rules->tree_table) {
        rules_release(rules);
        return 0;
    }
    out->rules = rules;
    struct moment at = {0};
    const int rc = moment_pin(rows, as_of, &at, err);
    out->links.as_of = at.time;
    out->pin = at.pin;
    return rc < 0 || !has_ended_ignores(rules) ? rc : branch_setup_list(rows, &out->setups, err);
}

void retained_close(struct retained *r) {
    rules_release(r->rules);
    dir_links_free(&r->links);
    varve_unpin(r->pin);
    VEC_FREE(&r->chain);
    VEC_FREE(&r->setups);
    VEC_FREE(&r->cached_lost);
    *r = (struct retained){0};
}

static int64_t readable_from(const struct retained *r, int64_t time) {
    return readable_after(&rules_for(r->rules, r->rules->tree_table)->readable, time);
}

/* ---- One time. Each *until is lowered to when the answer may next differ. ---- */

static void note_bound(int64_t bound, int64_t time, int64_t *until) {
    if (bound > time) *until = VV_MIN(*until, bound);
}

/* The time whose ignore rules decide. */
static int64_t rules_time_of(const struct retained *r, int64_t time, int64_t *until) {
    const struct period *const setup = period_around(&r->setups, time);
    if (setup) note_bound(setup->until, time, until);
    return setup ? setup->from : time;
}

static bool is_readable(const struct readable *readable, int64_t time, int64_t *until) {
    const int64_t next = readable_after(readable, time);
    if (time < readable->horizon) note_bound(next == time ? time + 1 : next, time, until);
    return next == time;
}

static bool chain_keeps(const struct retained *r, int64_t time, int64_t *until) {
    for (size_t i = 0; i < r->chain.len; i++) {
        const struct rule *const rule = r->chain.at[i];
        const size_t bound = time_list_seek(&rule->lost, time + 1);
        if (bound < rule->lost.len) note_bound(rule->lost.at[bound], time, until);
        if (time_bounds_have(&rule->lost, time)) return false;
        if (is_readable(&rule->readable, time, until)) return true;
        note_bound(rule->evicted_before, time, until);
        if (time < rule->evicted_before) return false;
    }
    return false;
}

static bool matches_rule(const struct rules *rules, uint64_t dir, const char *name, int64_t time,
                         int64_t *until) {
    for (size_t i = 0; i < rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &rules->ignores.at[i];
        if (time >= ignore->until || !(ignore->directory ? ignore->directory == dir
                                                         : ignore_glob_matches(ignore->glob, name)))
            continue;
        note_bound(time < ignore->from ? ignore->from : ignore->until, time, until);
        if (time >= ignore->from) return true;
    }
    return false;
}

int retained_list_ignores(const struct retained *r, retained_glob_visitor *visit, void *context,
                          vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && r->rules && i < r->rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &r->rules->ignores.at[i];
        if (ignore->until == VARVE_FOREVER && !ignore->directory)
            rc = visit(context, ignore->glob, err);
    }
    return rc;
}

bool ignore_glob_matches(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

bool retained_is_marked(struct varve *db, struct fs_ref dir) {
    struct rules *const rules = system_hold_rules(db);
    const int64_t time = dir.as_of == VARVE_PRESENT ? TREE_RULES_LATEST : dir.as_of;
    const bool is_marked = rules && tree_rules_find_ignore(rules, "", dir.id, time);
    rules_release(rules);
    return is_marked;
}

/* Returns 1 and the directory's name, or 0 if it has never had one. While it has none, as when a
 * restore builds it, the last or else the first stands in. */
static int find_name(struct retained *r, struct fs_ref dir, struct fs_name *out, int64_t *until,
                     vv_error *err) {
    struct dir_link link;
    int found = dir_links_at(&r->links, dir, &link, err);
    if (found < 0) return found;
    const int64_t next = link.period.until;
    note_bound(next, dir.as_of, until);
    if (found == 0) found = dir_links_latest(&r->links, dir, &link, err);
    if (found == 0) found = dir_links_latest(&r->links, (struct fs_ref){dir.id, next}, &link, err);
    if (found > 0) *out = link.name;
    return found;
}

/* Sets r->chain to the rules that decide for the directory, nearest first, and returns whether it
 * is ignored by the rules of `rules_time`. One that is cut off from the root gets the table's rule,
 * and so loses nothing. */
static int climb(struct retained *r, struct fs_ref dir, int64_t rules_time, int64_t *until,
                 vv_error *err) {
    r->chain.len = 0;
    bool is_decided = false;
    uint64_t last_rule = RULE_OF_STORE;
    /* The bounds of another time's rules say nothing of this one, and may lie before it. */
    int64_t *const rules_until = rules_time == dir.as_of ? until : &(int64_t){VARVE_FOREVER};
    for (unsigned steps = 0; dir.id != FS_ROOT_ID; steps++) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        const struct rule *const rule = is_decided ? NULL : tree_rules_find(r->rules, dir.id);
        if (rule && !VEC_PUSH(&r->chain, rule)) return vv_fail_memory(err);
        is_decided |= rule && !rule->is_inherited;
        struct fs_name name;
        const int found = steps < ROWS_MAX_CLIMB ? find_name(r, dir, &name, until, err) : 0;
        if (found < 0) return found;
        if (found == 0) {
            last_rule = r->rules->tree_table;
            break;
        }
        if (matches_rule(r->rules, dir.id, name.name, rules_time, rules_until)) return true;
        dir.id = name.dir;
    }
    if (is_decided) return false;
    const struct rule *const of_root = tree_rules_find(r->rules, FS_ROOT_ID);
    if ((of_root && !VEC_PUSH(&r->chain, of_root)) ||
        !VEC_PUSH(&r->chain, rules_for(r->rules, last_rule)))
        return vv_fail_memory(err);
    return false;
}

static bool is_kept_by_all(const struct rules *rules, int64_t time) {
    for (const struct rule *rule = rules->list.at; rule < rules->list.at + rules->list.len;
         rule++) {
        if (rule->id != RULE_OF_STORE && !rule_directory(rule)) continue;
        const bool follows = rule->is_inherited && time >= rule->evicted_before;
        if (time_bounds_have(&rule->lost, time) ||
            !(follows || readable_has(&rule->readable, time)))
            return false;
    }
    return true;
}

bool retained_may_have_expired(const struct retained *r, int64_t time) {
    return r->rules && !is_kept_by_all(r->rules, time);
}

bool retained_may_have_ignored(const struct retained *r, int64_t time) {
    time = rules_time_of(r, time, &(int64_t){VARVE_FOREVER});
    for (size_t i = 0; r->rules && i < r->rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &r->rules->ignores.at[i];
        if (time >= ignore->from && time < ignore->until) return true;
    }
    return false;
}

bool retained_is_uniform_at(const struct retained *r, int64_t time) {
    return !retained_may_have_ignored(r, time) && !retained_may_have_expired(r, time);
}

int retained_state_of(struct retained *r, struct fs_ref dir, vv_error *err) {
    if (retained_is_uniform_at(r, dir.as_of)) return RETAINED_KEPT;
    int64_t until = VARVE_FOREVER;
    const int is_ignored = climb(r, dir, rules_time_of(r, dir.as_of, &until), &until, err);
    if (is_ignored != 0) return is_ignored < 0 ? is_ignored : RETAINED_IGNORED;
    return chain_keeps(r, dir.as_of, &until) ? RETAINED_KEPT : RETAINED_EXPIRED;
}

int retained_would_ignore(struct retained *r, struct fs_ref dir, int64_t rules_time,
                          vv_error *err) {
    return r->rules ? climb(r, dir, rules_time, &(int64_t){VARVE_FOREVER}, err) : false;
}

struct best_link {
    struct retained *retained;
    int64_t time;
    int state; /* Or -1. */
};

static int weigh_link(void *context, struct fs_name name, vv_error *err) {
    struct best_link *const best = context;
    const int state = retained_state_of(best->retained, (struct fs_ref){name.dir, best->time}, err);
    if (state < 0) return state;
    if (best->state < 0 || state < best->state) best->state = state;
    return state == RETAINED_KEPT;
}

int retained_state_of_file(struct retained *r, struct fs_ref file, vv_error *err) {
    if (retained_is_uniform_at(r, file.as_of)) return RETAINED_KEPT;
    struct best_link best = {r, file.as_of, -1};
    if (links_list(r->links.rows, file, weigh_link, &best, err) < 0) return vv_error_code(err);
    return best.state < 0 ? RETAINED_KEPT : best.state;
}

int retained_leads_to_kept(struct retained *r, struct fs_ref dir, vv_error *err) {
    for (size_t i = 0; r->rules && i < r->rules->list.len; i++) {
        const struct fs_ref other = {rule_directory(&r->rules->list.at[i]), dir.as_of};
        if (other.id == 0 || other.id == dir.id) continue;
        const int is_below = climber_reaches(dir_links_climber(&r->links), dir, other.id, err);
        const int state = is_below > 0 ? retained_state_of(r, other, err) : RETAINED_EXPIRED;
        if (is_below < 0 || state < 0) return vv_error_code(err);
        if (state == RETAINED_KEPT) return true;
    }
    return false;
}

/* ---- Policies ---- */

static int find_policy(struct retained *r, struct fs_ref dir, struct varve_retention *out,
                       uint64_t *owner, int64_t *until, vv_error *err) {
    if (r->rules && climb(r, dir, 0, until, err) < 0) return vv_error_code(err);
    const uint64_t id = r->rules ? rule_directory(r->chain.at[r->chain.len - 1]) : 0;
    *owner = id ? id : FS_ROOT_ID;
    if (id)
        *out = r->chain.at[r->chain.len - 1]->policy;
    else
        (void)varve_retention_get_tiers(r->links.rows->db, NULL, out);
    out->max_bytes = 0;
    return 0;
}

int retained_policy_of(struct retained *r, struct fs_ref dir, struct varve_retention *out,
                       uint64_t *owner, vv_error *err) {
    return find_policy(r, dir, out, owner, &(int64_t){VARVE_FOREVER}, err);
}

bool retained_has_own_policy(const struct retained *r, uint64_t dir) {
    const struct rule *const rule = r->rules ? tree_rules_find(r->rules, dir) : NULL;
    return rule && rule_has_policy(rule);
}

int retained_would_shorten(struct retained *r, uint64_t dir, const struct varve_retention *policy,
                           vv_error *err) {
    for (int64_t time = ALL_TIME.from, until; time != VARVE_FOREVER; time = until) {
        until = VARVE_FOREVER;
        struct varve_retention current;
        uint64_t owner = 0;
        struct fs_name name = {FS_ROOT_ID, ""};
        if (find_policy(r, (struct fs_ref){dir, time}, &current, &owner, &until, err) < 0)
            return vv_error_code(err);
        struct varve_retention next = policy ? *policy : current;
        if (!policy && owner == dir &&
            (find_name(r, (struct fs_ref){dir, time}, &name, &until, err) < 0 ||
             find_policy(r, (struct fs_ref){name.dir, time}, &next, &owner, &until, err) < 0))
            return vv_error_code(err);
        if (varve_retention_shortens(&current, &next)) return true;
    }
    return false;
}

/* ---- All times ---- */

const struct period *period_around(const period_list *list, int64_t time) {
    if (time == VARVE_FOREVER) return NULL;
    const struct period_range range =
        periods_overlapping(list->at, list->len, (struct period){time, time + 1});
    return range.first < range.end ? &list->at[range.first] : NULL;
}

int64_t moment_outside_from(const period_list *list, int64_t time) {
    const struct period *const around = period_around(list, time);
    return around ? around->until : time;
}

int64_t moment_outside_before(const struct rows *rows, const period_list *list, int64_t time) {
    for (;;) {
        time = moment_before(rows, time);
        const struct period *const around = period_around(list, time);
        if (!around) return time;
        time = around->from;
    }
}

/* Periods must come in order of their starts. */
static bool append(period_list *list, struct period period) {
    if (period.from >= period.until) return true;
    if (list->len == 0 || list->at[list->len - 1].until < period.from)
        return VEC_PUSH(list, period);
    struct period *const last = &list->at[list->len - 1];
    last->until = VV_MAX(last->until, period.until);
    return true;
}

static bool append_unless_spared(const struct retained *r, period_list *list,
                                 struct period period) {
    const struct period_range range =
        r->spared ? periods_overlapping(r->spared->at, r->spared->len, period)
                  : (struct period_range){0};
    for (size_t i = range.first; i < range.end; i++) {
        if (!append(list, (struct period){period.from, r->spared->at[i].from})) return false;
        period.from = r->spared->at[i].until;
    }
    return append(list, period);
}

/* For a span in which the directory stayed where it was. */
static bool list_lost_in(const struct retained *r, bool is_ignored, struct period span,
                         period_list *out) {
    const struct readable *const pinned = &rules_for(r->rules, RULE_OF_IGNORED)->readable;
    for (int64_t time = span.from, next; time < span.until; time = next) {
        next = span.until;
        bool is_kept = r->ignored == IGNORED_AS_KEPT;
        if (!is_ignored)
            is_kept = chain_keeps(r, time, &next);
        else if (r->ignored == IGNORED_AS_FREEABLE)
            is_kept = is_readable(pinned, time, &next);
        next = readable_from(r, next);
        if (!is_kept && !append_unless_spared(r, out, (struct period){time, next})) return false;
    }
    return true;
}

void retained_count_ignored(struct retained *r, enum ignored_times how) {
    if (how != r->ignored) r->cached_dir = 0;
    r->ignored = how;
}

int retained_lost_below(struct retained *r, uint64_t dir, const period_list **out, vv_error *err) {
    *out = &r->cached_lost;
    if (retained_is_uniform(r) || r->cached_dir == dir) return 0;
    r->cached_dir = 0;
    r->cached_lost.len = 0;
    for (int64_t time = readable_from(r, ALL_TIME.from); time <= r->links.as_of;) {
        struct period span = {time, r->links.as_of + 1};
        const int64_t rules_time = rules_time_of(r, time, &span.until);
        const int is_ignored = climb(r, (struct fs_ref){dir, time}, rules_time, &span.until, err);
        if (is_ignored < 0) return is_ignored;
        if (!list_lost_in(r, is_ignored, span, &r->cached_lost)) return vv_fail_memory(err);
        time = readable_from(r, span.until);
    }
    r->cached_dir = dir;
    return 0;
}

static int visit_chain(const struct retained *r, uint64_t id, retained_rule_visitor *visit,
                       void *context, vv_error *err) {
    const struct period all = {readable_from(r, ALL_TIME.from), r->links.as_of + 1};
    period_list lost = {0};
    const int rc =
        list_lost_in(r, false, all, &lost) ? visit(context, id, &lost, err) : vv_fail_memory(err);
    VEC_FREE(&lost);
    return rc;
}

/* An inherited rule makes a directory lose a time in two ways, which must not hide each other. It
 * evicts the time, whatever the directory above keeps. Or it lets go of a pinned time, which that
 * directory may never have had. */
static int visit_rule(struct retained *r, const struct rule *rule, retained_rule_visitor *visit,
                      void *context, vv_error *err) {
    const uint64_t evictions_bit = UINT64_C(1) << 63;
    r->chain.len = 0;
    if (!VEC_PUSH(&r->chain, rule)) return vv_fail_memory(err);
    const int rc = visit_chain(r, rule->id, visit, context, err);
    if (rc != 0 || !rule->is_inherited) return rc;
    if (!VEC_PUSH(&r->chain, rules_for(r->rules, r->rules->tree_table))) return vv_fail_memory(err);
    return visit_chain(r, rule->id | evictions_bit, visit, context, err);
}

int retained_list_rules(struct retained *r, retained_rule_visitor *visit, void *context,
                        vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && r->rules && i < r->rules->list.len; i++) {
        const struct rule *const rule = &r->rules->list.at[i];
        if (rule->id == RULE_OF_STORE || rule->id >= RULE_OF_IGNORED)
            rc = visit_rule(r, rule, visit, context, err);
    }
    return rc;
}

struct file_link {
    uint64_t dir;
    struct period period;
};

typedef VEC(struct file_link) file_links;

static int add_link(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct link_name link;
    if (rows_decode_link(cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    const struct file_link found = {link.dir, period};
    return VEC_PUSH((file_links *)context, found) ? 0 : vv_fail_memory(err);
}

static int add_tmpfile_dir(void *context, const struct varve_cell *cell, struct period period,
                           vv_error *err) {
    const struct file_link found = {rows_tmpfile_dir(cell), period};
    return !found.dir || VEC_PUSH((file_links *)context, found) ? 0 : vv_fail_memory(err);
}

/* A file that never had a name follows the directory in which it was made. */
static int add_tmpfile_link(const struct retained *r, uint64_t id, file_links *links,
                            vv_error *err) {
    struct rows_key row;
    const struct history_query query = {.cells = {.from_row = rows_orphan_key(&row, id),
                                                  .one_row = true,
                                                  .families = FAMILY_BIT(FAMILY_META),
                                                  .as_of = r->links.as_of},
                                        .within = ALL_TIME};
    return history_scan(r->links.rows, &query, add_tmpfile_dir, links, err);
}

/* Nothing can reach a file before its first name or after its last, so those times follow them. */
static void extend_outer_links(file_links *links) {
    struct file_link *first = links->at;
    struct file_link *last = links->at;
    for (size_t i = 1; i < links->len; i++) {
        if (links->at[i].period.from < first->period.from) first = &links->at[i];
        if (links->at[i].period.until > last->period.until) last = &links->at[i];
    }
    first->period.from = ALL_TIME.from;
    last->period.until = ALL_TIME.until;
}

/* Adds to `out`, in no order with what that has, the parts of `whole` that are not in `holes`. */
static bool subtract(struct period whole, const period_list *holes, period_list *out) {
    const struct period_range range = periods_overlapping(holes->at, holes->len, whole);
    for (size_t i = range.first; i < range.end; i++) {
        const struct period before = {whole.from, holes->at[i].from};
        if (before.from < before.until && !VEC_PUSH(out, before)) return false;
        whole.from = holes->at[i].until;
    }
    return whole.from >= whole.until || VEC_PUSH(out, whole);
}

static int list_lost_by_links(struct retained *r, const file_links *links, period_list *out,
                              vv_error *err) {
    period_list linked = {0};
    period_list kept = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < links->len; i++) {
        const struct period period = {readable_from(r, links->at[i].period.from),
                                      links->at[i].period.until};
        const period_list *lost = NULL;
        rc = retained_lost_below(r, links->at[i].dir, &lost, err);
        if (rc == 0 && !(VEC_PUSH(&linked, period) && subtract(period, lost, &kept)))
            rc = vv_fail_memory(err);
    }
    linked.len = periods_merge(linked.at, linked.len);
    kept.len = periods_merge(kept.at, kept.len);
    for (size_t i = 0; rc == 0 && i < linked.len; i++)
        if (!subtract(linked.at[i], &kept, out)) rc = vv_fail_memory(err);
    VEC_FREE(&linked);
    VEC_FREE(&kept);
    return rc;
}

int retained_lost_of_file(struct retained *r, uint64_t id, period_list *out, vv_error *err) {
    out->len = 0;
    if (retained_is_uniform(r)) return 0;
    file_links links = {0};
    int rc = history_scan_inode(r->links.rows, (struct fs_ref){id, r->links.as_of},
                                FAMILY_BIT(FAMILY_LINK), ALL_TIME, add_link, &links, err);
    if (rc == 0 && links.len == 0) rc = add_tmpfile_link(r, id, &links, err);
    if (rc == 0 && links.len > 0) {
        extend_outer_links(&links);
        rc = list_lost_by_links(r, &links, out, err);
    }
    VEC_FREE(&links);
    return rc;
}
