#include "region/catalog/origin.h"

#include <xxhash.h>

#include "base/env/clock.h"
#include "base/env/object.h"

/* 0 without a lock, which leaves the hash as it is in stores that have never had one. */
static uint64_t seed_of(const struct history_lock *lock) {
    return (uint64_t)lock->age_ns + (uint64_t)lock->began + (uint64_t)lock->weakened +
           (uint64_t)lock->next_age_ns;
}

static uint64_t hash_policies(const struct rules *rules) {
    uint64_t sum = 0;
    for (size_t i = 0; i < rules->list.len; i++) {
        const struct rule *const rule = &rules->list.at[i];
        /* Nobody has chosen these, and a quota's thinning adds them in a replica too. */
        if (!rule_has_policy(rule) || (rules->tree_table && rule->id == rules->tree_table))
            continue;
        const uint64_t parts[] = {rule->id,
                                  (uint64_t)rule->policy.all_ns,
                                  (uint64_t)rule->policy.hourly_ns,
                                  (uint64_t)rule->policy.daily_ns,
                                  rule->policy.max_bytes,
                                  (uint64_t)rule->policy.weekly_ns,
                                  (uint64_t)rule->policy.monthly_ns};
        uint8_t bytes[sizeof parts];
        for (size_t j = 0; j < VV_COUNT(parts); j++) store_u64(bytes + j * sizeof *parts, parts[j]);
        /* Replicas have stored hashes from before there were weeks and months. */
        const size_t unused = rule->policy.weekly_ns || rule->policy.monthly_ns ? 0 : 2;
        sum += XXH3_64bits_withSeed(bytes, sizeof bytes - unused * sizeof *parts,
                                    seed_of(&rule->lock));
    }
    for (size_t i = 0; i < rules->ignores.len; i++) {
        const struct ignore_rule *const ignore = &rules->ignores.at[i];
        if (ignore->until == VARVE_FOREVER)
            sum += XXH3_64bits_withSeed(ignore->glob, strlen(ignore->glob), ignore->directory);
    }
    return sum;
}

static uint64_t hash_key(struct env *env) {
    struct buf content = {0};
    vv_error unreadable;
    const bool has_key = env->key && object_load(env, OBJECT_KEY, 1, &content, &unreadable) == 0;
    const uint64_t hash = has_key ? XXH3_64bits(content.ptr, content.len) : 0;
    buf_free(&content);
    return hash;
}

struct origin_settings origin_settings_of(struct env *env, const struct rules *rules,
                                          int64_t copied) {
    return (struct origin_settings){hash_policies(rules), hash_key(env), copied};
}

int origin_load(struct env *replica, struct origin *out, vv_error *err) {
    struct buf content = {0};
    int status = object_load(replica, OBJECT_ORIGIN, 0, &content, err);
    struct cursor c = cursor_over(buf_slice(&content));
    while (status == 0 && cursor_more(&c)) {
        struct origin_settings settings = {.policies = cursor_u64(&c)};
        settings.key = cursor_u64(&c);
        settings.copied = clock_time_get(&c);
        if (!VEC_PUSH(&out->given, settings)) status = vv_fail_memory(err);
    }
    buf_free(&content);
    out->is_known = status == 0 && !c.bad;
    if (!out->is_known) out->given.len = 0;
    return status == -ENOENT || status == -EBADMSG || status == -EMEDIUMTYPE ? 0 : status;
}

void origin_free(struct origin *origin) {
    VEC_FREE(&origin->given);
}

static int save(struct env *replica, const struct origin *origin, vv_error *err) {
    struct buf content = {0};
    for (size_t i = 0; i < origin->given.len; i++) {
        buf_put_u64(&content, origin->given.at[i].policies);
        buf_put_u64(&content, origin->given.at[i].key);
        buf_put_u64(&content, (uint64_t)origin->given.at[i].copied);
    }
    const int status = object_save(replica, OBJECT_ORIGIN, 0, &content, err);
    buf_free(&content);
    return status;
}

int origin_check(const struct origin *origin, struct origin_settings had,
                 struct origin_settings wanted, vv_error *err) {
    if (origin->is_known && origin->given.len == 0)
        return vv_fail(err, -EEXIST, "it has been purged of something that this would bring back");
    bool has_own_policy = had.policies != wanted.policies;
    /* In doubt the replica takes the original's key, since the old passphrase may have leaked. */
    bool has_own_key = origin->is_known && had.key != 0 && had.key != wanted.key;
    for (size_t i = 0; i < origin->given.len; i++) {
        has_own_policy &= had.policies != origin->given.at[i].policies;
        has_own_key &= had.key != origin->given.at[i].key;
    }
    if (has_own_policy)
        return vv_fail(err, -EEXIST,
                       "it has a retention policy that the original has not, and a replica can "
                       "keep only what its original keeps");
    return has_own_key ? vv_fail(err, -EEXIST, "it has a passphrase that the original has not") : 0;
}

bool origin_is_elsewhere(const struct origin *origin, int64_t copied) {
    for (size_t i = 0; i < origin->given.len; i++)
        if (origin->given.at[i].copied == copied) return false;
    return origin->is_known;
}

static bool has_given(const struct origin *origin, struct origin_settings settings) {
    for (size_t i = 0; i < origin->given.len; i++) {
        const struct origin_settings given = origin->given.at[i];
        if (given.policies == settings.policies && given.key == settings.key &&
            given.copied == settings.copied)
            return true;
    }
    return false;
}

int origin_begin_update(struct env *replica, struct origin *origin, struct origin_settings had,
                        struct origin_settings wanted, vv_error *err) {
    if (has_given(origin, wanted)) return 0;
    had.copied = wanted.copied;
    if ((!origin->is_known && !VEC_PUSH(&origin->given, had)) || !VEC_PUSH(&origin->given, wanted))
        return vv_fail_memory(err);
    return save(replica, origin, err);
}

int origin_end_update(struct env *replica, struct origin *origin, struct origin_settings given,
                      vv_error *err) {
    if (origin->given.len == 1 && has_given(origin, given)) return 0;
    origin->given.len = 0;
    return VEC_PUSH(&origin->given, given) ? save(replica, origin, err) : vv_fail_memory(err);
}

/* Only pruning takes rules away: `inherit` and the end of an ignore rule leave theirs in place. */
int origin_note_edit(struct env *env, const struct rules *before, const struct rules *after,
                     vv_error *err) {
    if (after->list.len >= before->list.len && after->ignores.len >= before->ignores.len) return 0;
    struct origin origin = {0};
    int status = origin_load(env, &origin, err);
    const size_t count = origin.given.len;
    const uint64_t had = hash_policies(before);
    for (size_t i = 0; status == 0 && i < count; i++) {
        struct origin_settings pruned = origin.given.at[i];
        if (pruned.policies != had) continue;
        pruned.policies = hash_policies(after);
        if (!has_given(&origin, pruned) && !VEC_PUSH(&origin.given, pruned))
            status = vv_fail_memory(err);
    }
    if (status == 0 && origin.given.len > count) status = save(env, &origin, err);
    origin_free(&origin);
    return status;
}

int origin_note_erasure(struct env *replica, vv_error *err) {
    return save(replica, &(struct origin){0}, err);
}
