/* What the files of this folder share. docs/internals/locking.md has the lock order. */
#pragma once

#include "fs/core/committer.h"
#include "fs/core/directory.h"
#include "fs/core/dirty_list.h"
#include "fs/core/fault.h"
#include "fs/core/inode.h"
#include "fs/core/quotas.h"
#include "fs/core/read_ahead.h"
#include "fs/core/rows.h"

struct fs {
    struct rows rows;
    bool is_follower;
    struct inode_cache *inodes;
    struct actors *actors;
    struct quotas *quotas;
    struct id_source ids;
    struct dirty_list dirty;
    struct committer committer;
    struct read_ahead read_ahead;
    struct recent_faults faults;
    struct blocked_names blocked;
    pthread_mutex_t undo_mu; /* Held for the whole of a restore or a purge. */
    pthread_mutex_t move_mu; /* While it is held, no other thread changes a directory's parent. */
};
