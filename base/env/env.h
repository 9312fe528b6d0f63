/* The storage interface: all that a store asks of the world. Objects live in one flat namespace,
 * and are either appended to by their creator or replaced whole. Any thread may call anything;
 * appends to one file come from one thread at a time. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

/* A back end embeds these two at the start of its own structures. */
struct env {
    const struct env_ops *ops;
    /* The data key of the store in it, for object.h. NULL unless that is encrypted. */
    const struct cipher_key *key;
};

struct env_file {
    struct env *env;
};

struct env_space {
    uint64_t total_bytes;
    uint64_t free_bytes;    /* Beyond the reserve. */
    uint64_t unused_bytes;  /* Free, including the blocks that only root may use. */
    uint64_t reserve_bytes; /* What the env tries to hold back. May be 0. */
};

/* An env may hold space in reserve, and give it to any write that would otherwise fail. Its user
 * asks `room` before a write, and makes only those that the answer allows. Each level includes the
 * ones before it. */
enum env_room {
    ROOM_FOR_MAINTENANCE,
    ROOM_TO_DELETE,
    ROOM_TO_FINISH, /* Writes that were accepted while there was room to grow. */
    ROOM_TO_GROW,
};

/* A non-zero result ends the listing and is returned. A visitor may remove the object. */
typedef int env_visitor(void *context, const char *name, uint64_t size, vv_error *err);

struct env_ops {
    /* -EEXIST if the name is taken. The file can be read as well. */
    int (*create)(struct env *env, const char *name, struct env_file **out, vv_error *err);
    /* For reading and syncing. -ENOENT if it is missing. Open files cost memory but no descriptor,
     * so an object must not be removed or replaced while it is still to be read. */
    int (*open)(struct env *env, const char *name, struct env_file **out, uint64_t *size,
                vv_error *err);
    /* Cuts an object to `size`, which it has, for appending. Only to go on with a copy: other bytes
     * at the same offsets would be encrypted alike. */
    int (*resume)(struct env *env, const char *name, uint64_t size, struct env_file **out,
                  vv_error *err);

    /* Returns the descriptor of a new file that has no name and is no object, on the store's disk;
     * or -1. Writes to it never take from the reserve. May be NULL. */
    int (*create_nameless)(struct env *env);

    /* On a disk it survives the process, but not yet a power cut. A failure may leave any part
     * behind. */
    int (*append)(struct env_file *file, vv_slice data, vv_error *err);
    /* A hint that the file is synced after small appends, of which about `bytes` are to come.
     * Whoever opens it may then find zeros after its end. Not beside an append. May be NULL. */
    void (*pad)(struct env_file *file, uint64_t bytes);
    /* Reads exactly `len` bytes; -EBADMSG if the file ends first. */
    int (*read)(struct env_file *file, uint64_t offset, void *out, size_t len, vv_error *err);
    /* Makes the file's bytes durable, but not its name. After a failure any of the unsynced bytes
     * may be lost, and reads show that. */
    int (*sync)(struct env_file *file, vv_error *err);
    void (*close)(struct env_file *file);

    /* Makes every creation and removal so far durable. */
    int (*sync_names)(struct env *env, vv_error *err);
    /* Atomically and durably gives `name` this content. After a failure either content may be the
     * one that lasts, unless env_changed_nothing says otherwise. */
    int (*replace)(struct env *env, const char *name, vv_slice data, vv_error *err);
    /* A missing object is no error. */
    int (*remove)(struct env *env, const char *name, vv_error *err);
    int (*list)(struct env *env, env_visitor *visit, void *context, vv_error *err);
    int (*space)(struct env *env, struct env_space *out, vv_error *err);

    enum env_room (*room)(struct env *env);

    int64_t (*wall_ns)(struct env *env);   /* Since 1970. May jump either way. */
    int64_t (*steady_ns)(struct env *env); /* Never jumps, and counts on through a suspend. */
    int64_t (*asleep_ns)(struct env *env); /* How much of steady_ns was spent suspended. */
    uint64_t (*boot_id)(struct env *env);  /* Changes whenever steady_ns starts anew. */
    void (*random)(struct env *env, void *out, size_t len);
    void (*destroy)(struct env *env); /* Every file must be closed. */
};

/* Whether a failed `replace` has certainly left the old content. A cluster gives -EAGAIN when
 * another process has replaced the object meanwhile. */
static inline bool env_changed_nothing(int status) {
    return status == -ENOSPC || status == -EAGAIN;
}
