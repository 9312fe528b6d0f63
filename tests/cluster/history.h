/* Clients that work on a bank's table or in a mount, each a process that may be killed, and the
 * record of every call that they made. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"

#define BANK_TABLE "bank"

enum {
    BANK_ROWS = 6, /* "0" to "5", each at first in a region of its own. */
    BANK_FIRST_BALANCE = 1000,
    HISTORY_MAX_EVENTS = 1 << 21,
    MOUNT_FILES = 8,
};

enum bank_family {
    BANK_COUNTER,
    BANK_BALANCE,
    BANK_LEDGER, /* A transfer leaves its amount in both rows, under its event's number. */
};

enum event_kind {
    EVENT_INCREMENT,
    EVENT_READ, /* Of a counter. */
    EVENT_TRANSFER,
    EVENT_AUDIT, /* All counters and balances as of a time: new, or that of an earlier audit. */
};

enum event_outcome {
    EVENT_UNKNOWN, /* Its client was killed, or it has yet to end. */
    EVENT_DONE,
    EVENT_REFUSED, /* A transfer's condition did not hold. */
    EVENT_FAILED,
};

struct event {
    enum event_kind kind;
    _Atomic enum event_outcome outcome;
    uint32_t row;
    uint32_t to_row;
    int64_t began_ns; /* On thread_now_ns, which all processes share. */
    int64_t ended_ns;
    int64_t number; /* A counter, an amount, or the sum of the balances. */
    int64_t as_of;
    int64_t counters[BANK_ROWS];
    int64_t balances[BANK_ROWS];
};

/* A file's versions, as one mount's client knew them. */
struct file_history {
    uint64_t inherited; /* What it found there. */
    _Atomic uint64_t synced;
    _Atomic uint64_t begun;
};

struct mount_history {
    _Atomic int64_t served_ns; /* When a write began that has since been synced. */
    struct file_history files[MOUNT_FILES];
};

/* In shared memory. */
struct history {
    _Atomic bool is_over;
    _Atomic uint32_t count;
    _Atomic uint32_t next_row;
    _Atomic int64_t served_ns[BANK_ROWS]; /* When an increment began that has since succeeded. */
    struct mount_history mounts[2]; /* Each mount uses the one that its predecessor did not. */
    _Atomic uint32_t file_syncs;
    struct event events[HISTORY_MAX_EVENTS];
};

enum client_job {
    CLIENT_COUNTS,
    CLIENT_TRANSFERS,
    CLIENT_AUDITS,
    CLIENT_STIRS, /* Flushes, compacts, splits, merges, clones and collects. */
};

/* Neither asserts. The second works until the history is over. */
int bank_found(const char *store, vv_error *err);
int bank_work(const char *store, struct history *history, enum client_job job, uint64_t seed,
              vv_error *err);

/* For the client of mount number `mount`, in the current directory. Checks the files against what
 * the mount before had synced, and works on them until the history is over. -EBADMSG if they are
 * wrong. */
int files_work(struct history *history, uint32_t mount, uint64_t seed, vv_error *err);

struct varve_column bank_column(uint32_t row, enum bank_family family);
int64_t bank_number(const struct varve_cell *cell);

/* Fails the test unless one order of all events explains them, and what the store now holds. */
void history_check(const struct history *history, const char *store);
