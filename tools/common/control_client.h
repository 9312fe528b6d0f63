/* Sends a command's request to the store's daemon or, if there is none, runs it in this process. */
#pragma once

#include "base/vec.h"
#include "fs/history/message_paths.h"
#include "rpc/framing.h"
#include "rpc/target.h"

/* The replies to a request, without the End. */
struct answer {
    VEC(Wire__Reply *) replies;
};

/* Carries out `request` on a TARGET as in any_target.h, exactly once, also while a daemon is
 * starting or stopping. Every reply is of the kind `expected`; notices are printed. The store is
 * not held once this returns. `out` starts zeroed, and is for answer_free whatever the outcome. */
int client_ask(const char *target, const Wire__Request *request, Wire__Reply__KindCase expected,
               struct answer *out, vv_error *err);

/* The same for a request that is answered by exactly one reply. */
int client_ask_one(const char *target, const Wire__Request *request, Wire__Reply__KindCase expected,
                   struct answer *out, vv_error *err);

/* Those two for a target that has been found. */
int client_ask_target(const struct target *target, const Wire__Request *request,
                      Wire__Reply__KindCase expected, struct answer *out, vv_error *err);
int client_ask_target_one(const struct target *target, const Wire__Request *request,
                          Wire__Reply__KindCase expected, struct answer *out, vv_error *err);

void answer_free(struct answer *answer);

/* Receives an answer that may be long, one reply at a time. */
struct listener {
    const char *activity; /* Shown on a terminal while the answer is slow to come. */
    Wire__Reply__KindCase expected;
    int (*visit)(void *context, const Wire__Reply *reply, vv_error *err); /* May print. */
    void *context;
};

/* As client_ask, but visits each reply as it comes. An unmounted store is held meanwhile. */
int client_stream(const struct target *target, const Wire__Request *request,
                  const struct listener *listener, vv_error *err);

/* The same for an answer that holds replies of other kinds too. Those go to `visit_other`, with the
 * listener's context and the connection to answer on, which is -1 if there is no daemon. */
typedef int client_other_visitor(void *context, const Wire__Reply *reply, int fd, vv_error *err);
int client_exchange(const struct target *target, const Wire__Request *request,
                    const struct listener *listener, client_other_visitor *visit_other,
                    vv_error *err);

/* Has a mount's daemon commit the writes that it is buffering, so that a library handle sees them.
 * It does nothing if there is no daemon, or no room. */
void client_commit_writes(const struct target *target);

/* For naming paths below the target in messages, which every call above does. Borrows it. */
struct message_base client_message_base(const struct target *target);
