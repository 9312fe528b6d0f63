#include "fs/core/actor.h"

#include <xxhash.h>

#include "base/macros.h"

static _Thread_local struct actor current;
static _Thread_local bool has_current;

const char *actor_next_program(const struct actor *actor, const char *name) {
    const char *const next = name ? name + strlen(name) + 1 : actor->programs;
    return next < actor->programs + actor->programs_len ? next : NULL;
}

bool actor_has_program(const struct actor *actor, const char *name) {
    for (const char *at = NULL; (at = actor_next_program(actor, at));)
        if (strcmp(at, name) == 0) return true;
    return false;
}

void actor_add_program(struct actor *actor, const char *name) {
    const size_t size = strlen(name) + 1;
    if (!*name || size > sizeof actor->programs - actor->programs_len ||
        actor_has_program(actor, name))
        return;
    memcpy(actor->programs + actor->programs_len, name, size);
    actor->programs_len += (uint32_t)size;
    actor->programs_hash = XXH3_64bits_withSeed(name, size, actor->programs_hash);
}

uint64_t actor_fingerprint(const struct actor *actor) {
    if (!actor) return 0;
    const uint64_t who = (uint64_t)actor->uid << 32 | actor->run;
    const uint64_t hash = XXH3_64bits_withSeed(&who, sizeof who, actor->programs_hash);
    return VV_MAX(hash, 1);
}

void actor_set_current(const struct actor *actor) {
    has_current = actor != NULL;
    if (actor) memmove(&current, actor, offsetof(struct actor, programs) + actor->programs_len);
}

const struct actor *actor_current(void) {
    return has_current ? &current : NULL;
}
