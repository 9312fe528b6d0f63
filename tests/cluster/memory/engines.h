/* The parts of the program that stands in for Ceph and ZooKeeper. It has one thread, so each
 * request is atomic. */
#pragma once

#include "base/vec.h"
#include "tests/cluster/memory/messages.h"
#include "tests/cluster/memory/world.h"

/* ---- state.c: the objects and the znodes ---- */

struct session; /* A connection's with ZooKeeper. It lasts until it is closed or expires. */

struct moment {
    int64_t steady_ns;
    int64_t wall_ns;
};

/* Returns the reply's status. *session starts as NULL, and belongs to one connection. */
int state_serve(enum request_kind kind, vv_slice request, struct session **session,
                struct moment now, struct buf *reply);

void state_expire_sessions(int64_t steady_ns);

/* ---- idle.c ---- */

/* Whether all of the world's processes wait for something, as opposed to running or waiting for a
 * processor or the disk. Frees the slots of those that have gone. */
bool world_is_idle(struct world *w);
