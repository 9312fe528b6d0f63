#include "fs/core/actor.h"

#include <xxhash.h>

#include "base/macros.h"

static _Thread_local struct actor current;
static _Thread_local bool has_current;

const char *actor_next_program(const struct actor *actor, const char *name) {
    const char *const next = name ? name + strlen(name) + 1 : actor->programs;
    return next < actor->programs + actor->programs_len ? next : NULL;
}

/* Returns where the name starts among the programs, or their length. `size` includes its NUL. */
static size_t place_of(const struct actor *actor, const char *name, size_t size) {
    const char *const end = actor->programs + actor->programs_len;
    for (const char *at = actor->programs; (at = memchr(at, *name, (size_t)(end - at))); at++)
        if ((at == actor->programs || !at[-1]) && size <= (size_t)(end - at) &&
            memcmp(at, name, size) == 0)
            return (size_t)(at - actor->programs);
    return actor->programs_len;
}

bool actor_has_program(const struct actor *actor, const char *name) {
    return place_of(actor, name, strlen(name) + 1) < actor->programs_len;
}

/* Takes as many whole names as fit. */
static void append(struct actor *actor, const char *names, size_t len) {
    len = VV_MIN(len, sizeof actor->programs - actor->programs_len);
    while (len > 0 && names[len - 1]) len--;
    memcpy(actor->programs + actor->programs_len, names, len);
    actor->programs_len += (uint32_t)len;
}

static void rehash(struct actor *actor) {
    actor->programs_hash =
        actor->programs_len ? XXH3_64bits(actor->programs, actor->programs_len) : 0;
}

void actor_add_program(struct actor *actor, const char *name) {
    const size_t size = strlen(name) + 1;
    if (!*name || place_of(actor, name, size) < actor->programs_len) return;
    append(actor, name, size);
    rehash(actor);
}

void actor_add_programs_of(struct actor *actor, const struct actor *above) {
    /* The actor has a name or two, so it is quicker to look for those than for the others. */
    const size_t own_len = actor->programs_len;
    for (size_t from = 0; from < above->programs_len;) {
        size_t shared = above->programs_len;
        size_t shared_size = 0;
        for (size_t own = 0, size; own < own_len; own += size) {
            size = strlen(actor->programs + own) + 1;
            const size_t place = place_of(above, actor->programs + own, size);
            if (place < from || place >= shared) continue;
            shared = place;
            shared_size = size;
        }
        append(actor, above->programs + from, shared - from);
        from = shared + shared_size;
    }
    rehash(actor);
}

void actor_set_current(const struct actor *actor) {
    has_current = actor != NULL;
    if (actor) actor_copy(&current, actor);
}

const struct actor *actor_current(void) {
    return has_current ? &current : NULL;
}
