#include "region/memstore/generation.h"

#include <stdlib.h>

struct generation *generation_new(void) {
    struct generation *g = calloc(1, sizeof *g);
    if (g) atomic_init(&g->holders, 1);
    return g;
}

struct generation *generation_hold(struct generation *g) {
    g->holders++;
    return g;
}

void generation_release(struct generation *g) {
    if (!g || --g->holders > 0) return;
    arena_free(&g->arena);
    free(g);
}
