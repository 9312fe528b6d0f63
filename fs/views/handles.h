/* The open files and directories of the past. Any thread may call anything. */
#pragma once

#include <pthread.h>

#include "fs/views/dynamic_nodes.h"
#include "fs/views/snapshots_dir.h"

/* It owns what it points to. */
struct view_handle {
    struct link link;
    uint64_t id;
    uint64_t unlisted; /* A node that its listing begins with, or 0. */
    struct varve_pin *pin;
    struct hold_ref hold;
    struct dynamic_node *dynamic_node;
    struct snapshot_listing snapshots;
};

struct handles {
    pthread_mutex_t mu;
    struct link open;
};

void handles_init(struct handles *all);

/* Closes those that are left, as the kernel drops its last releases at an unmount. */
void handles_destroy(struct handles *all);

struct view_handle *handles_open(struct handles *all, uint64_t id);  /* NULL without memory. */
void handles_close(struct handles *all, struct view_handle *handle); /* Accepts NULL. */

/* Visits the node of each that was open at the start and still is, with no lock held. */
typedef void handle_visitor(void *context, uint64_t id);
void handles_visit(struct handles *all, handle_visitor *visit, void *context);
