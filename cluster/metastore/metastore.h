/* The board: one RADOS object whose keys hold all of a store's small, changing state. So one
 * operation can check that its author has not been fenced, and make a change. docs/format.md lists
 * the keys. Any thread may call anything. */
#ifndef VARVE_CLUSTER_METASTORE_METASTORE_H
#define VARVE_CLUSTER_METASTORE_METASTORE_H

#include <stdatomic.h>

#include "base/buf.h"
#include "cluster/rados/pool.h"

#define BOARD_OBJECT "board"
#define BOARD_ALIVE "alive/"
#define BOARD_OWNERS "owner/"
#define BOARD_PEN "pen"

struct board_key {
    char text[128];
};

struct board_key board_key(const char *prefix, uint64_t id);
struct board_key board_key_named(const char *prefix, const char *name);
uint64_t board_id_of(const char *text); /* Undoes the first. */

/* -EEXIST if the store has one. */
int board_create(struct pool *pool, vv_error *err);

/* Returns whether there is one; -EPROTONOSUPPORT if it is of another format. */
int board_exists(struct pool *pool, vv_error *err);

/* Returns 1 and the value, which is never empty, or 0. */
int board_get(struct pool *pool, const char *key, struct buf *value, vv_error *err);

/* Likewise for a value that is one number, and is 0 if it is missing. */
int board_get_number(struct pool *pool, const char *key, uint64_t *out, vv_error *err);

/* Visits keys in order, each without the prefix. A long listing is not of one instant. A non-zero
 * result ends it and is returned. */
typedef int board_visitor(void *context, const char *name, vv_slice value, vv_error *err);
int board_list(struct pool *pool, const char *prefix, board_visitor *visit, void *context,
               vv_error *err);

/* Who changes the board. A member's changes take effect only while it has a BOARD_ALIVE key, and
 * removing that is what fences it. */
struct author {
    struct pool *pool;
    uint64_t member;      /* 0 for a client. */
    _Atomic bool is_lost; /* Fenced, or in doubt about a change. It makes no more. */
    bool is_exclusive;    /* It has the store to itself, and so needs no pen. */
};

/* -ENOLCK if it is lost; the second asks the board. */
int author_check(const struct author *author, vv_error *err);
int author_confirm(struct author *author, vv_error *err);

/* Made wholly or not at all. Every one that is begun must be committed. */
struct board_change {
    struct author *author;
    void *operation;
    bool lacks_pen; /* See pen_begin. */
};

struct board_change board_begin(struct author *author);

/* An empty value stands for a missing key. */
void board_require(struct board_change change, const char *key, vv_slice value);
void board_put(struct board_change change, const char *key, vv_slice value);

/* Likewise, with 0 for that. */
void board_require_number(struct board_change change, const char *key, uint64_t number);
void board_put_number(struct board_change change, const char *key, uint64_t number);

void board_require_present(struct board_change change, const char *key);
void board_delete(struct board_change change, const char *key);

/* Durable when it returns. Nothing has changed after -EAGAIN, which says that a requirement did not
 * hold, or after -ENOSPC. */
int board_commit(struct board_change change, vv_error *err);

#endif
