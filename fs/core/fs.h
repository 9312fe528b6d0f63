/* A POSIX filesystem on the table API. docs/internals/filesystem.md says how it works.
 *
 * Any thread may call anything between fs_open and fs_close. Each change is one batch. Permissions
 * are the caller's to check; everything else is checked here. A change is recorded as made by the
 * thread's current actor (actor.h).
 *
 * A function without a vv_error ends the chain of errors: it returns the negative errno that a
 * system call should give. A failure of the store is logged with the file's path and becomes -EIO,
 * unless it is -EROFS or a lack of space or memory. An inode that does not exist is -ESTALE, as
 * is a time that retention has removed. */
#pragma once

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/slice.h"

enum {
    FS_ID_BITS = 40,
    FS_ROOT_ID = 1,
    FS_FIRST_ID = 16, /* No inode but the root has a lower one. */
    FS_MAX_NAME = 255,
    FS_MAX_TARGET = 4095,
    FS_MAX_LINKS = 65000,    /* Of a file. */
    FS_MAX_XATTR = 64 << 10, /* Bytes in a value, and in the list of an inode's names. */
    FS_PAGE_BYTES = 4 << 10,
    FS_CHUNK_BYTES = 64 << 10,
};

#define FS_MAX_SIZE ((uint64_t)INT64_MAX)

/* Whether a directory could hold the name, if it is short enough. */
static inline bool fs_name_is_valid(const char *name) {
    return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* The root cannot hold this name, ".versions" or ".tables": changing them is -EPERM. */
#define FS_SNAPSHOTS_NAME ".snapshots"

bool fs_name_is_reserved(const char *name);

/* An empty directory that is given this xattr, with the value "off", keeps no history below it. */
#define FS_HISTORY_NAME "user.varve.history"
#define FS_HISTORY_OFF "off"

/* Set in the id of each inode below such a directory. */
#define FS_NO_HISTORY_BIT (UINT64_C(1) << (FS_ID_BITS - 1))

static inline bool fs_keeps_history(uint64_t id) {
    return !(id & FS_NO_HISTORY_BIT);
}

struct fs;
struct rows;

/* An inode as of a time, which may be VARVE_PRESENT. */
struct fs_ref {
    uint64_t id;
    int64_t as_of;
};

struct fs_name {
    uint64_t dir;
    const char *name;
};

/* The kernel asks for these extended attributes so often that an inode's attributes record whether
 * it has them, which spares a lookup. */
enum fs_known_xattr {
    FS_HAS_ACCESS_ACL = 1 << 0,
    FS_HAS_DEFAULT_ACL = 1 << 1,
    FS_HAS_CAPABILITY = 1 << 2,
    FS_HAS_HISTORY_OFF = 1 << 3,
};

#define FS_CAPABILITY_NAME "security.capability"

struct fs_attr {
    uint64_t id;
    uint32_t mode;
    uint32_t nlink;
    uint32_t uid;
    uint32_t gid;
    uint32_t rdev;
    uint64_t size;   /* Of a directory, the number of its entries. */
    uint64_t pages;  /* Those that are not holes. */
    uint64_t parent; /* Of a directory. The root is its own. */
    struct timespec atime;
    struct timespec mtime;
    struct timespec ctime;
    struct timespec btime; /* Of its birth, or zero if that is unknown. */
    uint32_t xattr_list_bytes;
    uint32_t known_xattrs;
    uint32_t actor; /* Of the last change; see actors.h. */
};

static inline struct fs_ref fs_live(uint64_t id) {
    return (struct fs_ref){id, VARVE_PRESENT};
}

static inline bool same_timespec(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Whether what a directory holds keeps history. */
static inline bool fs_holds_history(const struct fs_attr *dir) {
    return fs_keeps_history(dir->id) && !(dir->known_xattrs & FS_HAS_HISTORY_OFF);
}

/* ---- The whole ---- */

/* Makes the table and a root that the process's user owns, unless the store has them. */
int fs_format(struct varve *db, vv_error *err);

/* Formats if need be, and deletes the orphans that a crash left. Borrows `db` until fs_close. */
int fs_open(struct varve *db, struct fs **out, vv_error *err);

/* Deletes what a crash has left without a name. fs_open does so, unless the store is read-only.
 * Nothing else may be changing the filesystem. */
void fs_collect_orphans(struct fs *fs);

/* Commits every write that has returned. */
int fs_commit(struct fs *fs, vv_error *err);

/* For when the kernel has gone but the filesystem stays open: closes every file, forgets every
 * inode and commits. */
int fs_release_all(struct fs *fs, vv_error *err);

/* Commits, deletes orphans and frees, also when it fails. Files may be open. Accepts NULL. */
int fs_close(struct fs *fs, vv_error *err);

/* For reading the past through fs/history/. Valid until fs_close. */
const struct rows *fs_rows(const struct fs *fs);

/* Whether this is a cluster's read-only mount. Another process then changes the present without
 * telling us, so nothing may be cached for long. */
bool fs_is_follower(const struct fs *fs);

int fs_statfs(struct fs *fs, struct statvfs *out);

/* Whether the error says that the store can be read but, for now, not written. */
static inline bool fs_is_unwritable(int code) {
    return code == -ENOSPC || code == -EDQUOT || code == -EROFS;
}

/* Logs a failure of the store that concerns `file`, and returns the errno for it. */
int fs_fault(struct fs *fs, struct fs_ref file, const vv_error *err);

/* ---- Reading, at any time ---- */

int fs_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out);
int fs_lookup(struct fs *fs, struct fs_ref dir, const char *name, struct fs_attr *out);
int fs_readlink(struct fs *fs, struct fs_ref link, char out[static FS_MAX_TARGET + 1]);

/* Returns how many bytes it read, which is less than `len` only at the end of the file. */
ssize_t fs_read(struct fs *fs, struct fs_ref file, uint64_t offset, size_t len, void *out);

enum fs_seek_goal {
    FS_SEEK_DATA,
    FS_SEEK_HOLE, /* The end of the file is one. */
};

/* Returns the first such offset from `offset` on, or -ENXIO. */
int64_t fs_seek(struct fs *fs, struct fs_ref file, uint64_t offset, enum fs_seek_goal goal);

/* Both return a length, or -ERANGE if it is above `capacity`. In a list, a NUL ends each name. */
ssize_t fs_get_xattr(struct fs *fs, struct fs_ref file, const char *name, void *out,
                     size_t capacity);
ssize_t fs_list_xattrs(struct fs *fs, struct fs_ref file, char *out, size_t capacity);

enum fs_cookie {
    FS_COOKIE_START,
    FS_COOKIE_DOT,
    FS_COOKIE_DOT_DOT,
    FS_COOKIE_FIRST_NAME,
};

struct fs_entry {
    const char *name;
    uint64_t id;
    uint32_t type;   /* The S_IFMT bits. */
    uint64_t cookie; /* Resumes the listing after this entry, whatever has changed meanwhile. */
};

/* Returns whether to go on. It may call the filesystem. */
typedef bool fs_entry_visitor(void *context, const struct fs_entry *entry);

/* Visits ".", ".." and the names, from just after `cookie`. */
int fs_list(struct fs *fs, struct fs_ref dir, uint64_t cookie, fs_entry_visitor *visit,
            void *context);

/* The first two steps of any listing. Returns whether to go on. */
bool fs_list_dots(uint64_t dir, uint64_t parent, uint64_t cookie, fs_entry_visitor *visit,
                  void *context);

/* ---- Names ---- */

struct fs_new {
    uint32_t mode;  /* With the type. */
    uint32_t umask; /* A directory with a default ACL applies that instead. */
    uint32_t uid;
    uint32_t gid;       /* A setgid directory gives its own instead. */
    uint32_t rdev;      /* Of a device. */
    const char *target; /* Of a symlink. */
    bool open;          /* Also do fs_open_file. */
};

/* Makes an inode of any type. A link or rename into or out of history is -EXDEV. */
int fs_create(struct fs *fs, struct fs_name name, const struct fs_new *what, struct fs_attr *out);
int fs_link(struct fs *fs, uint64_t id, struct fs_name name, struct fs_attr *out);

/* Makes a regular file that has no name, as O_TMPFILE does. It is an orphan, but one that fs_link
 * takes. Until then it follows the quotas and the policy of `dir`. */
int fs_create_tmpfile(struct fs *fs, uint64_t dir, const struct fs_new *what, struct fs_attr *out);

/* An inode that loses its last name lives on as an orphan, until it is forgotten and closed. */
int fs_unlink(struct fs *fs, struct fs_name name);
int fs_rmdir(struct fs *fs, struct fs_name name);

enum fs_rename_mode {
    FS_RENAME_REPLACE,
    FS_RENAME_NOREPLACE,
    FS_RENAME_EXCHANGE,
};

int fs_rename(struct fs *fs, struct fs_name from, struct fs_name to, enum fs_rename_mode mode);

/* The same, and leaves at `from` what overlayfs takes for a deleted name: a character device with
 * number 0 and no permissions. It cannot be an exchange. */
int fs_rename_with_whiteout(struct fs *fs, struct fs_name from, struct fs_name to,
                            enum fs_rename_mode mode, uint32_t uid, uint32_t gid);

/* Says that the caller will not use the id again, but through open files or after a new lookup. */
void fs_forget(struct fs *fs, uint64_t id);

/* ---- Attributes ---- */

enum fs_field {
    FS_SET_MODE = 1 << 0,
    FS_SET_UID = 1 << 1,
    FS_SET_GID = 1 << 2,
    FS_SET_SIZE = 1 << 3,
    FS_SET_ATIME = 1 << 4,
    FS_SET_MTIME = 1 << 5,
    FS_SET_BY_NAME = 1 << 6, /* The size is set by truncate or O_TRUNC, not by ftruncate. */
};

/* Sets the chosen fs_fields to those of `wanted`. A time's tv_nsec may be UTIME_NOW. */
int fs_setattr(struct fs *fs, uint64_t id, unsigned fields, const struct fs_attr *wanted,
               struct fs_attr *out);

enum fs_xattr_flag {
    FS_XATTR_CREATE = 1 << 0,
    FS_XATTR_REPLACE = 1 << 1,
    FS_XATTR_DROP_SETGID = 1 << 2,
};

/* ACLs have the kernel's names and encoding. An access ACL and the mode follow each other. */
int fs_set_xattr(struct fs *fs, uint64_t id, const char *name, vv_slice value, unsigned flags);
int fs_remove_xattr(struct fs *fs, uint64_t id, const char *name);

/* ---- Content ---- */

int fs_open_file(struct fs *fs, uint64_t id);

/* These count the opens that may write. Add one after fs_open_file, and remove it before
 * fs_release. */
void fs_add_writer(struct fs *fs, uint64_t id);
void fs_remove_writer(struct fs *fs, uint64_t id);
bool fs_has_writers(struct fs *fs, uint64_t id);

/* Remembers, until its last release, that an open file could be written through a mapping. Returns
 * whether the kernel must drop its cached pages, so that none is mapped without a read. */
bool fs_allow_mapping(struct fs *fs, uint64_t id);
bool fs_may_be_mapped(struct fs *fs, uint64_t id);

/* Before a read that fills the kernel's cache: a mapping may then store over those bytes. */
int fs_note_fetch(struct fs *fs, uint64_t id, uint64_t offset, size_t len);

/* fs_write_around remembers the ranges that it wrote. To bound that memory, this has `drop` make
 * the kernel drop its pages of the oldest range, with no lock held, and then forgets that range.
 * Both return whether they did. One thread at a time. */
typedef bool fs_page_dropper(void *context, uint64_t id, uint64_t offset, uint64_t len);
bool fs_evict_uncached(struct fs *fs, uint64_t id, fs_page_dropper *drop, void *context);
bool fs_needs_eviction(struct fs *fs, uint64_t id);

/* After a read that filled the kernel's cache: notes that a mapping may now store data in the
 * file's holes. Returns whether that changes its attributes; see inode_shown_attr. */
bool fs_note_cached(struct fs *fs, uint64_t id);
bool fs_holes_may_be_mapped(struct fs *fs, uint64_t id);

/* Calls `use` with the whole content of a file of up to one chunk, which cannot change meanwhile.
 * Does nothing if the file is larger, has holes or buffered writes, or cannot be read. */
typedef void fs_content_user(void *context, void *bytes, size_t len);
void fs_lend_small_file(struct fs *fs, struct fs_ref file, fs_content_user *use, void *context);

/* Takes all of `data` or none. Reads of the present see it at once; it is committed within a
 * second. Data whose commit fails stays buffered, and is tried again. */
int fs_write(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data);

/* The same for a write that has bypassed the kernel's cache, so that a cached page may lack it.
 * fs_write_back leaves those bytes alone until the kernel has fetched, dropped or rewritten
 * them. */
int fs_write_around(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data);

/* The same for pages of a mapping. They may have been dirtied before a program set the mtime, so
 * they leave such a time alone until the file is written, truncated, synced or released. */
int fs_write_back(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data);

/* The kernel sends such pages on nobody's behalf, so they count as written by whoever opened the
 * file. The first of these remembers the current actor, and returns a number by which the second
 * makes it the current actor again, until the third is called. 0 stands for an unknown actor. */
enum {
    FS_OPENER_BITS = 9 /* Any more actors that have one file open at once are unknown. */
};
uint32_t fs_note_opener(struct fs *fs, uint64_t id);
void fs_act_as_opener(struct fs *fs, uint64_t id, uint32_t opener);
void fs_forget_opener(struct fs *fs, uint64_t id, uint32_t opener);

enum {
    FS_LARGE_WRITE_BYTES = 1 << 20
};

/* Commits the file's writes if they add up to FS_LARGE_WRITE_BYTES. Call it after answering a
 * write, so that the commit overlaps the writer's work on the next. After a failure they stay
 * buffered. */
void fs_commit_large_writes(struct fs *fs, uint64_t id);

enum fs_allocate_flag {
    FS_ALLOCATE_EXTEND = 1 << 0, /* The size becomes at least the end of the range. */
    FS_ALLOCATE_PUNCH = 1 << 1,  /* The range becomes zeros, and its whole pages a hole. */
    FS_ALLOCATE_CHECK = 1 << 2,  /* The disk and the quotas must have room to fill its holes. */
};

/* Reserves nothing: no write goes where an earlier one did. */
int fs_allocate(struct fs *fs, uint64_t id, uint64_t offset, uint64_t len, unsigned flags);

struct fs_copy {
    struct fs_ref source;
    uint64_t source_offset;
    uint64_t target;
    uint64_t target_offset;
    uint64_t len;
};

/* Copies by sharing chunks, holes included; -EOPNOTSUPP unless the offsets lie alike within their
 * chunks. Works in several batches. Returns how much it copied, which is short only at the end of
 * the source or before a failure. */
int64_t fs_copy(struct fs *fs, struct fs_copy copy);

/* For each close of a descriptor: commits the file's writes, and marks a version if it had any. */
int fs_flush(struct fs *fs, uint64_t id);

/* Commits the inode's writes, marks a version if it changed, and makes every commit durable. */
int fs_sync(struct fs *fs, uint64_t id);

/* Undoes one fs_open_file. The last commits too, and marks a version if the file changed. */
void fs_release(struct fs *fs, uint64_t id);
