/* Inodes of the present, in memory, of all trees together. One that is referenced stays; the others
 * are a cache of attributes, of bounded size. docs/internals/locking.md has the lock order. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/vec.h"
#include "fs/core/actor.h"
#include "fs/core/fs.h"
#include "fs/core/uncached.h"

/* What has happened to a file's content since a version of it was last marked. */
enum unsaved {
    UNSAVED_NOTHING,
    UNSAVED_SIZE, /* Created or truncated. */
    UNSAVED_WRITES,
};

/* An actor that has the file open for reading and writing. A free place has no opens. */
struct opener {
    struct actor *actor;
    uint64_t fingerprint;
    uint32_t opens;
};

/* What quota_accounting.c remembers of an inode. */
struct inode_quota {
    struct quota *innermost;
    uint32_t generation;    /* In which that was looked up, or 0. */
    int64_t buffered_bytes; /* What the write buffer has been charged. */
};

struct inode {
    struct fs *tree;
    uint64_t id;

    /* Under the cache's lock. */
    struct inode *next_in_bucket;
    struct link unused;
    uint32_t refs;

    /* Under the dirty list's lock. */
    struct link dirty;
    int64_t dirty_since_ns;

    pthread_mutex_t mu;
    bool is_loaded;
    struct fs_attr attr;               /* Includes the buffered writes. */
    struct write_buffer *write_buffer; /* Holds a reference while it exists. */
    uint32_t buffer_actor;             /* Who made the buffered writes. */
    uint64_t buffer_fingerprint;       /* That actor's, which spares each further write a lookup. */
    VEC(struct opener) openers;        /* See fs_note_opener. */
    uint32_t opens;                    /* Each holds a reference. */
    uint32_t writers;                  /* Those of them that may write. */
    struct uncached uncached;          /* Kept only once may_be_mapped is set. */
    bool was_written_around;           /* A write bypassed the kernel's cache before then. */
    bool may_be_mapped;
    bool holes_may_be_mapped;
    /* A program has set the mtime while earlier stores may still be waiting in a mapping. */
    bool has_chosen_mtime;
    bool is_orphan;    /* Holds a reference. */
    bool is_forgotten; /* By the kernel, since it became an orphan. */
    enum unsaved unsaved;
    /* For an orphan that has never had a name, and may get one: where it was made. Otherwise 0. */
    uint64_t tmpfile_dir;
    uint64_t saved_size;  /* All beyond this size is new since the last version. */
    bool took_page_cells; /* Since the last version. */
    struct inode_quota quota;
    /* It was emptied while its quota had room for history, so it may be filled again even if the
     * old content has used that room up. */
    bool is_being_saved;
    bool has_passed_quota; /* Through a mapping, and no close or sync has reported that yet. */
};

/* A mapping's dirty pages cannot be counted, and tar --sparse takes a file without blocks for one
 * hole, unread. So a file that may have some shows at least one. */
static inline struct fs_attr inode_shown_attr(const struct inode *inode) {
    struct fs_attr attr = inode->attr;
    if (inode->holes_may_be_mapped && attr.size > 0 && attr.pages == 0) attr.pages = 1;
    return attr;
}

/* Otherwise it has been deleted, and a quota counts what is written to it as history. */
static inline bool inode_is_live(const struct inode *inode) {
    return inode->attr.nlink > 0 || inode->tmpfile_dir;
}

void inode_forget_openers(struct inode *inode);

struct inode_cache;

struct inode_cache *inode_cache_new(void); /* NULL if there is no memory. */

/* Frees every inode, referenced or not. Accepts NULL. */
void inode_cache_free(struct inode_cache *cache);

/* For an inode that the caller knows to be referenced. */
void inode_ref(struct fs *fs, struct inode *inode);
void inode_unref(struct fs *fs, struct inode *inode);

/* Appends the ids of the tree's referenced inodes. Returns false if there was no memory for all. */
typedef VEC(uint64_t) inode_ids;
bool inode_list_referenced(struct fs *fs, inode_ids *out);

/* Frees every inode of a branch that nobody has open. None may have buffered writes. */
void inode_cache_drop_tree(struct fs *tree);

/* Inodes of any trees. The list keeps those trees open, but not the inodes cached. */
typedef VEC(struct listed_inode {
    struct fs *tree;
    uint64_t id;
}) inode_list;

/* For an inode whose tree is known to be open. Returns false if there is no memory. */
bool inode_list_add(inode_list *list, const struct inode *inode);
void inode_list_free(inode_list *list);

/* These three return the inode referenced and locked. The first also loads its attributes. */
int inode_lock(struct fs *fs, uint64_t id, struct inode **out);
int inode_lock_new(struct fs *fs, uint64_t id, struct inode **out);
struct inode *inode_lock_if_cached(struct fs *fs, uint64_t id); /* May not be loaded. */

void inode_unlock(struct fs *fs, struct inode *inode); /* Drops the reference too. */

/* fs_getattr, except that the counts of a past time still include purged names. Correcting them can
 * take a listing, which most callers do not need. */
int inode_get_attr(struct fs *fs, struct fs_ref file, struct fs_attr *out);

enum {
    INODE_SET_MAX = 4 /* A rename: two directories and two files. */
};

struct inode_set {
    struct inode *inodes[INODE_SET_MAX];
    size_t count;
};

/* Locks all or none, lowest id first. Ids may repeat, and 0 stands for no inode. */
int inode_set_lock(struct fs *fs, const uint64_t ids[static INODE_SET_MAX], struct inode_set *out);
struct inode *inode_set_find(const struct inode_set *set, uint64_t id); /* Or NULL. */
void inode_set_unlock(struct fs *fs, struct inode_set *set);
