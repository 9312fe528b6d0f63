#include "base/features.h"

#include "base/frame.h"

static const struct feature_flag known[FEATURE_COUNT] = {
    [FEATURE_EXACT_LOSSES] = {"exact-losses", INCOMPATIBLE},
    [FEATURE_UNFINISHED_REWIND] = {"unfinished-rewind", INCOMPATIBLE},
    [FEATURE_ACTORS] = {"actors", INCOMPATIBLE},
    [FEATURE_HISTORY_LOCK] = {"history-lock", INCOMPATIBLE},
    [FEATURE_DIRECTORY_POLICIES] = {"directory-policies", INCOMPATIBLE},
    [FEATURE_DISCARDED_VALUES] = {"discarded-values", INCOMPATIBLE},
    [FEATURE_QUOTAS] = {"quotas", READ_COMPATIBLE},
    [FEATURE_DELTAS] = {"deltas", INCOMPATIBLE},
    [FEATURE_DIFF_BLOCKS] = {"diff-blocks", INCOMPATIBLE},
    [FEATURE_CLONES] = {"clones", INCOMPATIBLE},
    [FEATURE_CALENDAR_TIERS] = {"calendar-tiers", INCOMPATIBLE},
    [FEATURE_BIRTH_TIMES] = {"birth-times", INCOMPATIBLE},
    [FEATURE_TMPFILES] = {"tmpfiles", COMPATIBLE},
};

static bool lists(const struct feature_flag *flags, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(flags[i].name, name) == 0) return true;
    return false;
}

bool features_have(const struct features *set, enum feature feature) {
    return lists(set->flags, set->count, known[feature].name);
}

void features_add(struct features *set, enum feature feature) {
    if (features_have(set, feature)) return;
    VV_ASSERT(set->count < FEATURES_MAX);
    set->flags[set->count++] = known[feature];
}

void features_add_all(struct features *set) {
    for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) features_add(set, feature);
}

bool features_remove(struct features *set, enum feature feature) {
    const uint32_t count = set->count;
    set->count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(set->flags[i].name, known[feature].name) != 0)
            set->flags[set->count++] = set->flags[i];
    return set->count < count;
}

int features_allow(const struct features *set, enum store_use use, vv_error *err) {
    static const struct {
        enum compatibility forbidden_from;
        const char *verb;
    } uses[] = {[USE_READING] = {INCOMPATIBLE, "open"},
                [USE_WRITING] = {READ_COMPATIBLE, "write to"},
                [USE_REBUILDING] = {COMPATIBLE, "repair or copy"}};
    for (const struct feature_flag *flag = set->flags; flag < set->flags + set->count; flag++)
        if (flag->compatibility >= uses[use].forbidden_from &&
            !lists(known, FEATURE_COUNT, flag->name))
            return vv_fail(err, -EPROTONOSUPPORT,
                           "it has the feature '%s', which this varve does not know; use a newer "
                           "varve to %s it",
                           flag->name, uses[use].verb);
    return 0;
}

uint32_t features_format(const struct features *set) {
    return set->count > 0 ? FORMAT_WITH_FEATURES : FORMAT_ORIGINAL;
}

void features_put(struct buf *out, const struct features *set) {
    for (size_t i = 0; i < set->count; i++) {
        buf_put_sized(out, slice_of_string(set->flags[i].name));
        buf_put_varint(out, set->flags[i].compatibility);
    }
}

void features_get(struct cursor *c, struct features *out) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789-";
    *out = (struct features){0};
    size_t unknown = 0;
    while (!c->bad && cursor_more(c)) {
        struct feature_flag flag = {0};
        const vv_slice name = cursor_sized(c);
        flag.compatibility = (enum compatibility)cursor_bounded(c, INCOMPATIBLE);
        if (name.len > 0 && name.len < sizeof flag.name) memcpy(flag.name, name.ptr, name.len);
        /* Room must be left for every feature that this varve may yet add. */
        unknown += !lists(known, FEATURE_COUNT, flag.name);
        c->bad |= name.len == 0 || strspn(flag.name, letters) != name.len ||
                  lists(out->flags, out->count, flag.name) ||
                  unknown > FEATURES_MAX - FEATURE_COUNT;
        if (!c->bad) out->flags[out->count++] = flag;
    }
}
