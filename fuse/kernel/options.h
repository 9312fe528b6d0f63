/* The options of a mount that are not the store's business. */
#pragma once

#include <sys/mount.h>

#include "fs/views/views.h"

struct kernel_options {
    char *list;    /* For libfuse's -o. */
    char *given;   /* All that were added, for another process to add. */
    char *at;      /* A time that is in no zone, or a snapshot's name; or NULL. */
    char *at_date; /* What `at` stands for if no snapshot has that name; or NULL. */
    char *branch;  /* NULL for the main tree. */
    bool has_history_access;
    bool is_history_shared;
    bool allows_others;
    bool has_only_short_offsets; /* readdir32 */
    bool needs_session;          /* It has one that a bind mount cannot take from its source. */
    unsigned long flags;         /* What the options come to for mount(2). */
    /* Those of MS_NOSUID and MS_NODEV that an option has asked for, and asked to do without. */
    unsigned long demanded;
    unsigned long waived;
};

#define KERNEL_OPTIONS_DEFAULT ((struct kernel_options){.flags = MS_NOSUID | MS_NODEV | MS_NOATIME})

/* -EINVAL names an unknown one. */
int kernel_options_add(struct kernel_options *o, const char *option, vv_error *err);

/* Adds those that every varve mount has. */
int kernel_options_finish(struct kernel_options *o, const char *store, vv_error *err);

struct view_rules kernel_options_view_rules(const struct kernel_options *o, int64_t time);

void kernel_options_free(struct kernel_options *o);
