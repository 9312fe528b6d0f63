/* One call on its way through the daemon, for the files of this folder. */
#ifndef VARVE_RPC_SERVER_ANSWER_H
#define VARVE_RPC_SERVER_ANSWER_H

#include "rpc/server/caller.h"

struct answer {
    struct caller *caller;
    struct varve *db;
    struct call call;
    struct varve_table *table; /* The call's, if it names one. */
    struct coder added;
    struct coder given;
    int64_t number;
    vv_error *err;
};

/* Each carries out its group of methods, and returns what the function did. */
int answer_store(struct answer *a);
int answer_times(struct answer *a);
int answer_tables(struct answer *a);
int answer_write(struct answer *a);
int answer_read(struct answer *a);

/* -EPROTO if what has been read of the call was malformed. */
int answer_check(const struct answer *a);

/* -EPROTO unless the client was given a table of that number. */
int answer_find_table(const struct answer *a, uint32_t number, struct varve_table **out);

/* Zeroed room for a list that the call adds, for free(). NULL after a failure. */
void *answer_new_list(const struct answer *a, uint64_t count, size_t item_size);

#endif
