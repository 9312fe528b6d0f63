/* Keeps the addresses of ZooKeeper's hosts up to date. Its client would look their names up again
 * and again on its only I/O thread, where one slow answer outlasts a session. So it is given only
 * numbers, and the names are looked up here. */
#pragma once

#include "base/address.h"

struct resolver;

/* Takes "ADDRESS:PORT,ADDRESS:PORT..." for the length of the call. */
typedef int resolver_listener(void *context, const char *addresses, vv_error *err);

struct resolver *resolver_new(resolver_listener *listen, void *context); /* NULL without memory. */

/* Calls `listen` before it returns, and fails if that does or no host has an address. Calls it
 * again, on a thread of its own, whenever the addresses have changed. A host whose name does not
 * resolve keeps those that it had. */
int resolver_start(struct resolver *r, const struct address *address, vv_error *err);

/* While the client has no connection, the names are looked up more often. Any thread may call it.
 */
void resolver_set_urgent(struct resolver *r, bool is_urgent);

/* Once this has returned, `listen` is called no more. It waits for no look-up. Accepts NULL. */
void resolver_stop(struct resolver *r);

void resolver_free(struct resolver *r); /* Waits for a look-up. Accepts NULL. */
