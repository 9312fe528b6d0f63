#include "region/catalog/retention_rules.h"

#include "base/env/clock.h"
#include "base/env/object.h"

static struct rules *allocate(void) {
    struct rules *rules = calloc(1, sizeof *rules);
    if (rules) atomic_init(&rules->holders, 1);
    return rules;
}

/* Copies the rule's times, which must not move meanwhile. */
static bool add(struct rules *rules, struct rule rule) {
    const time_list kept = rule.readable.kept;
    rule.readable.kept = (time_list){0};
    if (!VEC_RESERVE(&rule.readable.kept, kept.len)) return false;
    for (size_t i = 0; i < kept.len; i++) (void)VEC_PUSH(&rule.readable.kept, kept.at[i]);
    if (VEC_PUSH(&rules->list, rule)) return true;
    VEC_FREE(&rule.readable.kept);
    return false;
}

struct rules *rules_new(int64_t created) {
    const struct rule rule = {
        .policy = {48 * VV_NS_PER_HOUR, 14 * VV_NS_PER_DAY, 90 * VV_NS_PER_DAY, 0},
        .readable.horizon = created,
    };
    struct rules *rules = allocate();
    if (rules && add(rules, rule)) return rules;
    rules_release(rules);
    return NULL;
}

struct rules *rules_copy(const struct rules *rules) {
    struct rules *copy = allocate();
    for (size_t i = 0; copy && i < rules->list.len; i++) {
        if (add(copy, rules->list.at[i])) continue;
        rules_release(copy);
        return NULL;
    }
    return copy;
}

struct rules *rules_hold(struct rules *rules) {
    rules->holders++;
    return rules;
}

void rules_release(struct rules *rules) {
    if (!rules || --rules->holders > 0) return;
    for (size_t i = 0; i < rules->list.len; i++) VEC_FREE(&rules->list.at[i].readable.kept);
    VEC_FREE(&rules->list);
    free(rules);
}

static size_t locate(const struct rules *rules, uint32_t table) {
    for (size_t i = 0; i < rules->list.len; i++)
        if (rules->list.at[i].table == table) return i;
    return RULE_OF_STORE;
}

const struct rule *rules_for(const struct rules *rules, uint32_t table) {
    return &rules->list.at[locate(rules, table)];
}

int64_t rules_locked_ns(const struct rules *rules, uint32_t table, struct clock *clock) {
    const int64_t own_ns = history_lock_state(&rules_for(rules, table)->lock, clock).age_ns;
    const int64_t store_ns = history_lock_state(&rules->list.at[RULE_OF_STORE].lock, clock).age_ns;
    return VV_MAX(own_ns, store_ns);
}

bool rules_have_locks(const struct rules *rules) {
    for (size_t i = 0; i < rules->list.len; i++)
        if (rules->list.at[i].lock.age_ns > 0) return true;
    return false;
}

struct rules *rules_changed(const struct rules *rules, const struct policy_change *change,
                            struct clock *clock) {
    const struct rule *const old = rules_for(rules, change->table);
    struct rules *const next = rules_copy(rules);
    if (!next || (old->table != change->table &&
                  !add(next, (struct rule){change->table, .readable = old->readable}))) {
        rules_release(next);
        return NULL;
    }
    struct rule *const rule = &next->list.at[locate(next, change->table)];
    rule->policy = change->policy;
    if (change->lock_ns != HISTORY_LOCK_UNCHANGED)
        history_lock_change(&rule->lock, clock, change->lock_ns);
    return next;
}

bool rules_keep_time(struct rules *next, const struct rules *old, int64_t time) {
    for (size_t i = 0; i < next->list.len; i++) {
        struct rule *const rule = &next->list.at[i];
        if (time < rule->readable.horizon &&
            readable_has(&rules_for(old, rule->table)->readable, time) &&
            !VEC_PUSH(&rule->readable.kept, time))
            return false;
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
    for (size_t i = 0; i < a->list.len; i++) {
        const struct readable *const x = &a->list.at[i].readable;
        const struct readable *const y = &rules_for(b, a->list.at[i].table)->readable;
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
        buf_put_varint(out, rules->list.at[i].table);
        history_lock_put(out, &rules->list.at[i].lock);
    }
}

static int save_copy(struct env *env, const struct rules *rules, uint64_t id, vv_error *err) {
    struct buf content = {0};
    for (size_t i = 0; i < rules->list.len; i++) {
        const struct rule *rule = &rules->list.at[i];
        buf_put_varint(&content, rule->table);
        buf_put_signed(&content, rule->policy.all_ns);
        buf_put_signed(&content, rule->policy.hourly_ns);
        buf_put_signed(&content, rule->policy.daily_ns);
        buf_put_varint(&content, rule->policy.max_bytes);
        buf_put_u64(&content, (uint64_t)rule->readable.horizon);
        buf_put_varint(&content, rule->readable.kept.len);
        for (size_t j = 0; j < rule->readable.kept.len; j++)
            buf_put_u64(&content, (uint64_t)rule->readable.kept.at[j]);
    }
    put_locks(&content, rules);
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
    while (!c->bad && cursor_more(c)) {
        const uint32_t table = cursor_bounded(c, UINT32_MAX);
        struct rule *const rule = &rules->list.at[locate(rules, table)];
        rule->lock = history_lock_get(c);
        if (rule->table != table) c->bad = true;
    }
}

static bool get_rule(struct cursor *c, uint32_t table, struct rules *rules) {
    struct rule head = {.table = table};
    head.policy.all_ns = cursor_signed(c);
    head.policy.hourly_ns = cursor_signed(c);
    head.policy.daily_ns = cursor_signed(c);
    head.policy.max_bytes = cursor_varint(c);
    head.readable.horizon = clock_time_get(c);
    if ((head.policy.all_ns | head.policy.hourly_ns | head.policy.daily_ns) < 0) c->bad = true;
    if (!add(rules, head)) return false;
    time_list *const kept = &rules->list.at[rules->list.len - 1].readable.kept;
    for (uint64_t left = cursor_varint(c); left > 0 && !c->bad; left--) {
        const int64_t time = clock_time_get(c);
        if (kept->len > 0 && time <= kept->at[kept->len - 1]) c->bad = true;
        if (!VEC_PUSH(kept, time)) return false;
    }
    return true;
}

static int load_copy(struct env *env, uint64_t id, struct rules **out, vv_error *err) {
    struct buf content = {0};
    struct rules *rules = allocate();
    int status =
        rules ? object_load_required(env, OBJECT_RULES, id, &content, err) : vv_fail_memory(err);
    struct cursor c = cursor_over(buf_slice(&content));
    while (status == 0 && cursor_more(&c)) {
        const uint32_t table = cursor_bounded(&c, UINT32_MAX);
        if (table == RULE_OF_STORE && rules->list.len > 0)
            get_locks(&c, rules);
        else if (!get_rule(&c, table, rules))
            status = vv_fail_memory(err);
    }
    if (status == 0 && (c.bad || rules->list.len == 0 || rules->list.at[0].table != RULE_OF_STORE))
        status = vv_fail(err, -EBADMSG, "malformed retention rules");
    buf_free(&content);
    if (status < 0) {
        rules_release(rules);
        return status;
    }
    *out = rules;
    return 0;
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
