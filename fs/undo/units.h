/* Recognizes files that are of use only together: a git repository, a PostgreSQL data directory,
 * or an SQLite database and its journals. Each such unit is taken or left whole. The caller pins
 * the times, and each function with a vv_error returns 1 for yes, 0 for no, or an error. */
#pragma once

#include "fs/history/compare.h"
#include "fs/history/history.h"

#define GIT_DIRECTORY_NAME ".git"
#define SQLITE_MAGIC "SQLite format 3"
#define GIT_INDEX_NAME "index"

/* What makes a journal's name from its database's. A NULL follows the last. */
extern const char *const units_journal_suffixes[];

/* The length of the database's name, if this could be a journal's; or 0. */
size_t units_database_name_len(const char *name);

bool units_is_log_name(const char *name); /* That of a write-ahead log. */

/* These two look at the first bytes, and say no if those cannot be read. A journal may be empty. */
bool units_is_database(const struct rows *rows, const struct inode_version *file);
bool units_may_be_journal(const struct rows *rows, const struct inode_version *file);

/* Whether this is a write-ahead log whose database has been written in place in the period, as by a
 * checkpoint, and is still there at `present`. Both ends of the period are readable times. */
int units_is_checkpointed(const struct rows *rows, const struct inode_version *log,
                          struct period within, int64_t present, vv_error *err);

/* Whether a directory is a bare repository or a data directory, by the names that it holds. */
typedef int units_name_test(void *context, const char *name, vv_error *err);
int units_is_directory(units_name_test *holds, void *context, vv_error *err);

/* Whether nothing else in a unit depends on a file of this name, which a mere reader may write. */
bool units_is_incidental(const char *name);

/* These two tell git's lock files from those of a work tree that lies inside a bare repository. The
 * second takes the name of a directory at a repository's top. */
bool units_is_lock_name(const char *name);
bool units_holds_git_locks(const char *name);

/* Whether both are git's index, and stage the same files. `git status` rewrites the index, only to
 * note the times and inode numbers that it has seen. */
int units_same_git_index(const struct rows *a_rows, const struct inode_version *a,
                         const struct rows *b_rows, const struct inode_version *b, vv_error *err);
