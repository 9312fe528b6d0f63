#include "region/catalog/retention_rules.h"

#include "base/bisect.h"
#include "base/env/clock.h"
#include "base/env/object.h"

/* Stands where no age could, before a policy's weekly and monthly tiers. */
#define CALENDAR_TIERS_MARK INT64_C(-1)

static struct rules *allocate(void) {
    struct rules *rules = calloc(1, sizeof *rules);
    if (rules) atomic_init(&rules->holders, 1);
    return rules;
}

/* The place of the first rule whose id is not below that one. */
static size_t seek(const struct rules *rules, uint64_t id) {
    size_t i;
    BISECT(i, rules->list.len, rules->list.at[i].id < id);
    return i;
}

struct rule *rules_find(const struct rules *rules, uint64_t id) {
    const size_t i = seek(rules, id);
    return i < rules->list.len && rules->list.at[i].id == id ? &rules->list.at[i] : NULL;
}

/* Replaces a list that is borrowed with a copy, which is empty if there is no memory. */
static bool own_times(time_list *times) {
    const time_list borrowed = *times;
    *times = (time_list){0};
    if (!VEC_RESERVE(times, borrowed.len)) return false;
    for (size_t i = 0; i < borrowed.len; i++) (void)VEC_PUSH(times, borrowed.at[i]);
    return true;
}

static void free_times(struct rule *rule) {
    VEC_FREE(&rule->readable.kept);
    VEC_FREE(&rule->lost);
}

bool rules_add(struct rules *rules, struct rule rule) {
    const bool has_kept = own_times(&rule.readable.kept);
    if (!own_times(&rule.lost) || !has_kept || !VEC_RESERVE(&rules->list, rules->list.len + 1)) {
        free_times(&rule);
        return false;
    }
    const size_t i = seek(rules, rule.id);
    memmove(rules->list.at + i + 1, rules->list.at + i, (rules->list.len++ - i) * sizeof rule);
    rules->list.at[i] = rule;
    return true;
}

void rules_remove(struct rules *rules, uint64_t id) {
    struct rule *const rule = rules_find(rules, id);
    if (!rule) return;
    free_times(rule);
    const struct rule *const last = &rules->list.at[--rules->list.len];
    memmove(rule, rule + 1, (size_t)(last - rule) * sizeof *rule);
}

struct rules *rules_new(int64_t created) {
    const struct rule rule = {
        .policy = {.all_ns = 48 * VV_NS_PER_HOUR,
                   .hourly_ns = 14 * VV_NS_PER_DAY,
                   .daily_ns = 90 * VV_NS_PER_DAY},
        .readable.horizon = created,
    };
    struct rules *rules = allocate();
    if (rules && rules_add(rules, rule)) return rules;
    rules_release(rules);
    return NULL;
}

struct rules *rules_copy(const struct rules *rules) {
    struct rules *const copy = allocate();
    if (!copy) return NULL;
    copy->tree_table = rules->tree_table;
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < rules->list.len; i++)
        has_memory = rules_add(copy, rules->list.at[i]);
    for (size_t i = 0; has_memory && i < rules->ignores.len; i++)
        has_memory = VEC_PUSH(&copy->ignores, rules->ignores.at[i]);
    if (has_memory) return copy;
    rules_release(copy);
    return NULL;
}

struct rules *rules_hold(struct rules *rules) {
    rules->holders++;
    return rules;
}

void rules_release(struct rules *rules) {
    if (!rules || --rules->holders > 0) return;
    for (size_t i = 0; i < rules->list.len; i++) free_times(&rules->list.at[i]);
    VEC_FREE(&rules->ignores);
    VEC_FREE(&rules->list);
    free(rules);
}

const struct rule *rules_for(const struct rules *rules, uint64_t table) {
    const struct rule *const own = rules_find(rules, table);
    return own ? own : &rules->list.at[RULE_OF_STORE];
}

const struct rule *rules_policy_for(const struct rules *rules, uint32_t table) {
    return rules_for(rules, table == rules->tree_table ? RULE_OF_STORE : table);
}

int64_t rules_locked_ns(const struct rules *rules, uint64_t table, struct clock *clock) {
    const int64_t own_ns = history_lock_state(&rules_for(rules, table)->lock, clock).age_ns;
    const int64_t store_ns = history_lock_state(&rules->list.at[RULE_OF_STORE].lock, clock).age_ns;
    return VV_MAX(own_ns, store_ns);
}

bool rules_have_locks(const struct rules *rules) {
    for (size_t i = 0; i < rules->list.len; i++)
        if (rules->list.at[i].lock.age_ns > 0) return true;
    return false;
}

static bool has_calendar_tiers(const struct rule *rule) {
    return rule->policy.weekly_ns > 0 || rule->policy.monthly_ns > 0;
}

bool rules_have_calendar_tiers(const struct rules *rules) {
    for (size_t i = 0; i < rules->list.len; i++)
        if (has_calendar_tiers(&rules->list.at[i])) return true;
    return false;
}

struct rules *rules_changed(const struct rules *rules, const struct policy_change *change,
                            struct clock *clock) {
    const struct rule *const old = rules_for(rules, change->table);
    struct rules *const next = rules_copy(rules);
    if (!next || (old->id != change->table &&
                  !rules_add(next, (struct rule){change->table, .readable = old->readable}))) {
        rules_release(next);
        return NULL;
    }
    struct rule *const rule = rules_find(next, change->table);
    rule->policy = change->policy;
    if (change->lock_ns != HISTORY_LOCK_UNCHANGED)
        history_lock_change(&rule->lock, clock, change->lock_ns);
    return next;
}

bool rule_keep_time(struct rule *next, const struct rules *old, int64_t time) {
    return time >= next->readable.horizon ||
           !readable_has(&rules_for(old, next->id)->readable, time) ||
           VEC_PUSH(&next->readable.kept, time);
}

bool rules_keep_time(struct rules *next, const struct rules *old, int64_t time) {
    for (size_t i = 0; i < next->list.len; i++) {
        if (!rule_keep_time(&next->list.at[i], old, time)) return false;
    }
    return true;
}

void rules_sort_times(struct rules *rules) {
    for (size_t i = 0; i < rules->list.len; i++)
        time_list_sort_unique(&rules->list.at[i].readable.kept);
}

bool rules_overlap(const struct rules *rules, int64_t from, int64_t end) {
    for (size_t i = 0; i < rules->list.len; i++)
        if (readable_overlaps(&rules->list.at[i].readable, from, end)) return true;
    return false;
}

bool rules_have_same_times(const struct rules *a, const struct rules *b) {
    if (a->ignores.len != b->ignores.len) return false;
    for (size_t i = 0; i < a->list.len; i++) {
        const struct readable *const x = &a->list.at[i].readable;
        const struct readable *const y = &rules_for(b, a->list.at[i].id)->readable;
        if (x->horizon != y->horizon ||
            !slice_equal(slice_of(x->kept.at, x->kept.len * sizeof(int64_t)),
                         slice_of(y->kept.at, y->kept.len * sizeof(int64_t))))
            return false;
    }
    return true;
}

/* The locks follow the rules, after a table id that no later rule can have. */
static void put_locks(struct buf *out, const struct rules *rules) {
    if (rules_have_locks(rules)) buf_put_varint(out, RULE_OF_STORE);
    for (size_t i = 0; i < rules->list.len; i++) {
        if (rules->list.at[i].lock.age_ns == 0) continue;
        buf_put_varint(out, rules->list.at[i].id);
        history_lock_put(out, &rules->list.at[i].lock);
    }
}

static void put_times(struct buf *out, const time_list *times) {
    buf_put_varint(out, times->len);
    for (size_t i = 0; i < times->len; i++) buf_put_u64(out, (uint64_t)times->at[i]);
}

static void put_ignores(struct buf *out, const struct rules *rules) {
    buf_put_varint(out, rules->tree_table);
    buf_put_varint(out, rules->ignores.len);
    for (size_t i = 0; i < rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &rules->ignores.at[i];
        buf_put_sized(out, slice_of_string(ignore->glob));
        if (!*ignore->glob) buf_put_varint(out, ignore->directory);
        buf_put_u64(out, (uint64_t)ignore->from);
        buf_put_u64(out, ignore->until == VARVE_FOREVER ? 0 : (uint64_t)ignore->until);
    }
}

static void put_rule(struct buf *out, const struct rules *rules, const struct rule *rule) {
    buf_put_varint(out, rule->id);
    if (has_calendar_tiers(rule)) {
        buf_put_signed(out, CALENDAR_TIERS_MARK);
        buf_put_signed(out, rule->policy.weekly_ns);
        buf_put_signed(out, rule->policy.monthly_ns);
    }
    buf_put_signed(out, rule->policy.all_ns);
    buf_put_signed(out, rule->policy.hourly_ns);
    buf_put_signed(out, rule->policy.daily_ns);
    buf_put_varint(out, rule->policy.max_bytes);
    buf_put_u64(out, (uint64_t)rule->readable.horizon);
    put_times(out, &rule->readable.kept);
    if (rule->id == RULE_OF_IGNORED) put_ignores(out, rules);
    if (!rule_directory(rule)) return;
    buf_put_varint(out, rule->is_inherited);
    buf_put_u64(out, (uint64_t)rule->evicted_before);
    put_times(out, &rule->lost);
}

void rules_encode(const struct rules *rules, struct buf *out) {
    for (size_t i = 0; i < rules->list.len; i++) put_rule(out, rules, &rules->list.at[i]);
    put_locks(out, rules);
}

static int save_copy(struct env *env, const struct rules *rules, uint64_t id, vv_error *err) {
    struct buf content = {0};
    rules_encode(rules, &content);
    const int status = object_save(env, OBJECT_RULES, id, &content, err);
    buf_free(&content);
    return status;
}

int rules_save(struct env *env, const struct rules *rules, vv_error *err) {
    /* The spare first, so that it never promises a time which the main one has given up. */
    if (save_copy(env, rules, RULES_SPARE, err) < 0) return vv_error_code(err);
    return save_copy(env, rules, RULES_MAIN, err);
}

static void get_locks(struct cursor *c, struct rules *rules) {
    while (cursor_more(c)) {
        struct rule *const rule = rules_find(rules, cursor_bounded(c, UINT32_MAX));
        if (rule)
            rule->lock = history_lock_get(c);
        else
            c->bad = true;
    }
}

/* These three return false if there is no memory. */
static bool get_times(struct cursor *c, int64_t least_step, time_list *times) {
    for (uint64_t left = cursor_varint(c); left > 0 && !c->bad; left--) {
        const int64_t time = clock_time_get(c);
        if (times->len > 0 && time - times->at[times->len - 1] < least_step) c->bad = true;
        if (!VEC_PUSH(times, time)) return false;
    }
    return true;
}

static bool get_ignores(struct cursor *c, struct rules *rules) {
    rules->tree_table = cursor_bounded(c, UINT32_MAX);
    if (rules->tree_table == RULE_OF_STORE || !rules_find(rules, rules->tree_table)) c->bad = true;
    for (uint64_t left = cursor_varint(c); left > 0 && !c->bad; left--) {
        const vv_slice glob = cursor_take(c, cursor_bounded(c, VARVE_MAX_NAME));
        struct ignore_rule ignore = {.directory = glob.len > 0 ? 0 : cursor_varint(c)};
        ignore.from = clock_time_get(c);
        const int64_t until = clock_time_get(c);
        ignore.until = until ? until : VARVE_FOREVER;
        if (glob.len > 0) memcpy(ignore.glob, glob.ptr, glob.len);
        if (!VEC_PUSH(&rules->ignores, ignore)) return false;
    }
    return true;
}

static bool get_rule(struct cursor *c, uint64_t id, struct rules *rules) {
    struct rule head = {.id = id};
    head.policy.all_ns = cursor_signed(c);
    if (head.policy.all_ns == CALENDAR_TIERS_MARK) {
        head.policy.weekly_ns = cursor_signed(c);
        head.policy.monthly_ns = cursor_signed(c);
        head.policy.all_ns = cursor_signed(c);
    }
    head.policy.hourly_ns = cursor_signed(c);
    head.policy.daily_ns = cursor_signed(c);
    head.policy.max_bytes = cursor_varint(c);
    head.readable.horizon = clock_time_get(c);
    if (!policy_is_valid(&head.policy) || rules_find(rules, id)) c->bad = true;
    if (!rules_add(rules, head)) return false;
    struct rule *const rule = rules_find(rules, id);
    if (!get_times(c, 1, &rule->readable.kept)) return false;
    if (id == RULE_OF_IGNORED) return get_ignores(c, rules);
    if (!rule_directory(rule)) return true;
    rule->is_inherited = cursor_bounded(c, 1);
    rule->evicted_before = clock_time_get(c);
    const bool has_memory = get_times(c, 0, &rule->lost);
    if (!rules->tree_table || rule->lost.len % 2 != 0) c->bad = true;
    return has_memory;
}

int rules_decode(vv_slice bytes, struct rules **out, vv_error *err) {
    struct rules *rules = allocate();
    if (!rules) return vv_fail_memory(err);
    int status = 0;
    struct cursor c = cursor_over(bytes);
    while (status == 0 && cursor_more(&c)) {
        const uint64_t rule = cursor_varint(&c);
        if (rule == RULE_OF_STORE && rules->list.len > 0)
            get_locks(&c, rules);
        else if (!get_rule(&c, rule, rules))
            status = vv_fail_memory(err);
    }
    if (status == 0 && (c.bad || rules->list.len == 0 || rules->list.at[0].id != RULE_OF_STORE))
        status = vv_fail(err, -EBADMSG, "malformed retention rules");
    if (status < 0) {
        rules_release(rules);
        return status;
    }
    *out = rules;
    return 0;
}

static int load_copy(struct env *env, uint64_t id, struct rules **out, vv_error *err) {
    struct buf content = {0};
    int status = object_load_required(env, OBJECT_RULES, id, &content, err);
    if (status == 0) status = rules_decode(buf_slice(&content), out, err);
    buf_free(&content);
    return status;
}

int rules_load(struct env *env, struct rules **out, vv_error *err) {
    const int status = load_copy(env, RULES_MAIN, out, err);
    return status == -EBADMSG ? load_copy(env, RULES_SPARE, out, err) : status;
}

static bool is_in_force(void *context, uint64_t id) {
    (void)context;
    return id == RULES_MAIN || id == RULES_SPARE;
}

int rules_stage(struct env *env, const struct rules *rules, uint64_t catalog, vv_error *err) {
    if (object_sweep(env, OBJECT_RULES, is_in_force, NULL, err) < 0) return vv_error_code(err);
    return save_copy(env, rules, catalog, err);
}

int rules_install_staged(struct env *env, uint64_t catalog, bool may_write, vv_error *err) {
    struct buf content = {0};
    int status = object_load(env, OBJECT_RULES, catalog, &content, err);
    const bool is_staged = status != -ENOENT;
    if (status == 0 && !may_write)
        status = vv_fail(err, -ENODATA, "a rewind of its clock did not finish; run that again");
    if (status == 0) status = object_save(env, OBJECT_RULES, RULES_SPARE, &content, err);
    if (status == 0) status = object_save(env, OBJECT_RULES, RULES_MAIN, &content, err);
    /* The removal must be durable, or a power cut could bring the staged rules back over later
     * ones. */
    if (status == 0) status = object_try_remove(env, OBJECT_RULES, catalog, err);
    if (status == 0) status = env->ops->sync_names(env, err);
    buf_free(&content);
    return is_staged ? status : 0;
}
