/* A cluster client's pins. The client posts its pinned times to the metastore, and the master's
 * retention spares them. A post expires unless its client keeps renewing it. Any thread may call
 * anything. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "cluster/metastore/metastore.h"
#include "region/cell/readable_times.h"

struct client;

struct posted_pins {
    struct client *client;
    uint64_t id;
    pthread_mutex_t post_mu; /* Held while posting. Guards the next two, and comes before `mu`. */
    time_list posted;
    int64_t posted_ns;
    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t changed;
    struct link held;
    pthread_t thread; /* Renews the post. The first pin starts it. */
    bool is_running;
    bool is_closing;
};

void posted_pins_init(struct posted_pins *p, struct client *c);
void posted_pins_destroy(struct posted_pins *p); /* Removes the post. */

enum pin_urgency {
    /* Posted within seconds, if only a change of policy could remove the time before then. */
    PIN_SOON,
    PIN_UNLESS_POSTED, /* Posted now if it is not yet, since another client may shorten a policy. */
    PIN_AT_ONCE,
};

/* As varve_pin. The table is the mirror's, or NULL. */
int pins_add(struct posted_pins *p, const struct varve_table *table, int64_t time,
             enum pin_urgency urgency, struct varve_pin **out, vv_error *err);

/* Replaces the post with exactly what is pinned now. */
int pins_post(struct posted_pins *p, vv_error *err);

/* For the holder of the catalog lock: appends all clients' times, and removes expired posts. */
int pins_list_posted(struct writer_id *writer, time_list *out, vv_error *err);
