/* libvarve: a wide-column table store in which every cell carries the time it was written.
 *
 * A table is a sparse sorted map (row, family, qualifier, version) -> bytes. Any read can be made
 * as of a past time, and then sees exactly the batches committed at or before it.
 *
 * Unless it says otherwise, a function returns 0 or a negative errno, and on failure fills *err
 * and leaves its outputs untouched. Damaged data is -EBADMSG. Stores and tables may be shared
 * between threads; a batch or a scan belongs to one thread at a time. Times are nanoseconds since
 * 1970 on the store's clock. */
#ifndef VARVE_H
#define VARVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct varve_error {
    int code;      /* A negative errno. */
    char msg[512]; /* One line that names the cause. It may quote paths and names, unescaped. */
};

/* Borrowed bytes. */
struct varve_slice {
    const uint8_t *ptr;
    size_t len;
};

enum varve_limit {
    VARVE_MAX_NAME = 255,       /* Bytes in the name of a table, a family or a snapshot. */
    VARVE_MAX_KEY = 32 << 10,   /* Bytes in a row key, and in a qualifier. */
    VARVE_MAX_VALUE = 16 << 20, /* Bytes in a cell or a blob. */
    VARVE_MAX_BATCH = 64 << 20, /* Keys and values in a batch, plus 64 bytes an operation. */
    VARVE_MAX_FAMILIES = 64,    /* Names that a table's families have ever had. */
    VARVE_MAX_SPLITS = 1000,    /* Boundaries that a table is created with. */
    VARVE_MAX_VERSIONS = 10000, /* The most that a family can keep, short of keeping all. */
    VARVE_MAX_COMPRESS_LEVEL = 19,
    VARVE_MAX_CLONE_DEPTH = 64, /* Ancestors of a clone. */
};

#define VARVE_PRESENT INT64_C(0)      /* As a time to read at: whatever is committed by now. */
#define VARVE_AUTO_VERSION INT64_MIN  /* As a version to put: the commit time. */
#define VARVE_ALL_VERSIONS UINT32_MAX /* As a number of versions. */
#define VARVE_FOREVER INT64_MAX       /* As a time or a duration. */
#define VARVE_NO_COMPRESSION (-1)     /* As a compression level. */

/* ---- Stores ---- */

struct varve;

enum varve_open_mode {
    VARVE_OPEN_EXISTING,  /* -ENOENT if the directory is missing or empty. */
    VARVE_OPEN_OR_CREATE, /* Makes the store if the directory is missing or empty. */
    VARVE_CREATE_NEW,     /* Likewise, but -EEXIST if there is a store already. */
};

/* Zero means the default in every field. None of this is stored, but for a new store's secret. */
struct varve_options {
    enum varve_open_mode mode;
    uint64_t cache_bytes;    /* Decompressed blocks and blobs. 128 MiB. */
    uint64_t memstore_bytes; /* Flush at this size; up to three times it is in use. 32 MiB. */
    uint64_t region_bytes;   /* Split at this size. 4 MiB a region of the table, up to 128 MiB. */
    int32_t compress_level;  /* zstd's level, or VARVE_NO_COMPRESSION. 2. */
    uint32_t lock_wait_ms;   /* How long to wait for another process to let go of the store. */
    const char *purpose;     /* Shown to a process that finds the store busy: "mounted at /x". */
    bool read_only;          /* Changes nothing, not even to recover, and starts no threads. */
    /* A passphrase, or a key file's bytes. With one, a new store is encrypted. */
    struct varve_slice secret;
    uint32_t secret_cost; /* For a new secret: each guess takes 2^cost KiB of memory. 17. */
    /* Never go through a mount: a mounted store is -EBUSY. In a cluster, unless read_only, it takes
     * the lease that a mount needs to write. */
    bool exclusive;
};

/* Opens the store in the directory `path`, recovering it if it was not closed. One process owns a
 * store, or any number share it read_only: -EBUSY names the other. A directory that holds something
 * else is -ENOTEMPTY and an unknown format -EPROTONOSUPPORT; neither is changed. An encrypted store
 * is -ENOKEY without a secret and -EKEYREJECTED with a wrong one, as is any other store with one.
 * `options` may be NULL. Starts threads, so fork first.
 *
 * `path` may be a mount point or, with VARVE_OPEN_EXISTING, any path in a mount. If a mount owns
 * the store, the handle works through it, for its owner and root only (-EACCES), with its settings.
 * No secret is needed or checked, and threads take turns on the handle. After an unmount or the
 * daemon's death, a call is not made and gives -ENOTCONN; one that cannot fail gives 0, false or
 * NULL. -ECONNABORTED: the daemon died during the call, which took effect wholly or not at all.
 *
 * Whatever destroys history is -EPERM inside `varve run`, and through a mount also if the opener
 * could not write the store's directory. varve's docs/reference/protection.md lists those calls.
 *
 * With "zk://host:port/name" the handle is a client of that cluster, whose store must exist. Its
 * key is in the file that VARVE_CLUSTER_KEY names. -ETIMEDOUT from a call means that it was not
 * made, and -ECONNABORTED is as above. */
int varve_open(const char *path, const struct varve_options *options, struct varve **out,
               struct varve_error *err);

/* Makes everything durable and frees the store, also when it fails. Accepts NULL. Every other
 * call must have returned, and every scan must be closed. */
int varve_close(struct varve *db, struct varve_error *err);

/* Returns once every batch committed so far would survive a power cut. The store also does this by
 * itself within two seconds of a commit. */
int varve_sync(struct varve *db, struct varve_error *err);

/* Replaces an encrypted store's secret, without rewriting its data. -EOPNOTSUPP through a mount. */
int varve_change_secret(struct varve *db, struct varve_slice secret, struct varve_error *err);

/* -ENOSPC while the disk is full, but for a reserve that lets deleting and varve_gc go on. */
int varve_check_room(struct varve *db, struct varve_error *err);

struct varve_status {
    bool is_new; /* This open made the store. */
    bool is_encrypted;
    uint32_t format;
    int64_t created;
    int64_t last_commit;
    int64_t clock_lead_ns; /* How far the store's clock is ahead, since the system's went back. */
    uint32_t tables;
    uint32_t regions;
    uint64_t live_bytes;    /* Sorted files that a read of the present opens. */
    uint64_t history_bytes; /* Sorted files that only reads of the past open. */
    uint64_t blob_bytes;
    uint64_t log_bytes;
    uint64_t memstore_bytes;
    uint64_t cache_bytes;
    uint64_t disk_bytes;      /* The size of the volume that holds the store. */
    uint64_t disk_free_bytes; /* Beyond the reserve. */
    uint64_t disk_used_bytes; /* By anyone. What is set aside is neither used nor free. */
    bool is_disk_low;
    bool is_erasing; /* An erasure is honoured, but its bytes are not all gone yet. */
};

int varve_status(struct varve *db, struct varve_status *out, struct varve_error *err);

/* Of the present and the past together. */
struct varve_statistics {
    uint64_t cell_bytes;     /* Sorted files, */
    uint64_t cell_raw_bytes; /* and about what their cells take uncompressed. */
    uint64_t blob_bytes;     /* Likewise. */
    uint64_t blob_raw_bytes;
    uint64_t referenced_bytes; /* Each blob's raw bytes, as often as cells refer to it. */
    uint64_t cache_hits;       /* Both since the store was opened. */
    uint64_t cache_misses;
    uint64_t backlog_files; /* What is due for compaction. */
    uint64_t backlog_bytes;
};

/* Slower than varve_status: it reads the index of each pack. */
int varve_statistics(struct varve *db, struct varve_statistics *out, struct varve_error *err);

/* ---- Time ---- */

/* The store's clock: the system's, except that it never goes back, and follows a jump forward only
 * once that has lasted. */
int64_t varve_now(struct varve *db);

/* The store's time that long ago. Not above 0 if that is before 1970. */
int64_t varve_time_ago(struct varve *db, int64_t duration_ns);

/* The store's time when the system's clock showed this. They differ only since the system's clock
 * stepped back by over a day. */
int64_t varve_time_of_system(struct varve *db, int64_t system_ns);

/* The time of the newest batch that reads can see. Several reads as of it agree with each other. */
int64_t varve_last_commit(struct varve *db);

/* Makes sure that what a read as of `time` sees can never change, not even through a power cut
 * and a clock that is set back. Call it before showing a past time to anyone. -ERANGE if `time` is
 * in the future or before the store was made. */
int varve_fix_past(struct varve *db, int64_t time, struct varve_error *err);

/* A snapshot names a time. Both calls are durable when they return. -EEXIST and -ENOENT are about
 * the name, and -ERANGE about the time, which may be VARVE_PRESENT and must still be readable.
 * `fixed` may be NULL. */
int varve_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                          struct varve_error *err);
int varve_snapshot_delete(struct varve *db, const char *name, struct varve_error *err);

/* Returns 1 and the snapshot's time, or 0 if there is none of that name. */
int varve_snapshot_find(struct varve *db, const char *name, int64_t *time, struct varve_error *err);

/* Visits snapshots in order of name. A visitor's non-zero result ends the listing and is returned;
 * so it is with every visitor below. */
typedef int varve_snapshot_visitor(void *context, const char *name, int64_t time);
int varve_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                        struct varve_error *err);

/* ---- Tables ---- */

struct varve_table; /* Belongs to its store, and is valid until that is closed. */

enum varve_unit {
    VARVE_UNIT_MS,
    VARVE_UNIT_S,
    VARVE_UNIT_US,
    VARVE_UNIT_NS,
};

enum varve_bloom {
    VARVE_BLOOM_ROW,
    VARVE_BLOOM_NONE,
    VARVE_BLOOM_COLUMN, /* Row and column: for gets of single columns in wide rows. */
};

/* Who may use a family through a mount. The library itself checks nothing. */
struct varve_access {
    bool is_set; /* Otherwise it is for the mount's owner alone. */
    uint32_t owner;
    uint32_t group;
    uint32_t mode; /* Up to 0666, as for a file. */
};

/* Zero means the default in every field but the name. */
struct varve_family {
    const char *name;
    uint32_t versions; /* How many of a column's highest versions a read can see. 1. */
    int64_t ttl_ns;    /* How long after its commit a cell can be seen, by varve_now. For ever. */
    enum varve_unit version_unit;
    enum varve_bloom bloom;
    uint32_t block_bytes; /* 16 KiB. */
    bool uncompressed;
    bool in_memory; /* Its blocks are the last to leave the cache, of which they get up to half. */
    struct varve_access access;
    bool is_dropped; /* It has no cells and takes none, but keeps its place among the families. */
};

/* Everything else refers to a family by its index in `families`. The store's own tables can be read
 * and compacted; to create one, or to change it or its regions, is -EPERM. */
struct varve_schema {
    /* Letters, digits, '_', '-' and, but not first, '.'. "varve." starts the store's own. */
    const char *name;
    const struct varve_family *families;
    uint32_t family_count;
    bool no_history; /* What is overwritten or deleted is gone; every read sees the present. */
};

/* Durable when it returns. -EEXIST if the name is taken. */
int varve_table_create(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, struct varve_error *err);

/* The same, with a region starting at each of these rows, which may come in any order. */
int varve_table_create_split(struct varve *db, const struct varve_schema *schema,
                             const struct varve_slice *rows, size_t count, struct varve_table **out,
                             struct varve_error *err);

/* -ENOENT if there is none. */
int varve_table_find(struct varve *db, const char *name, struct varve_table **out,
                     struct varve_error *err);

/* The table that had the name at that time, though it may have been dropped since. */
int varve_table_find_at(struct varve *db, const char *name, int64_t as_of, struct varve_table **out,
                        struct varve_error *err);

/* Visits the tables of that time in order of name, the store's own too. */
typedef int varve_table_visitor(void *context, struct varve_table *table);
int varve_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                     struct varve_error *err);

/* Finds the table that the schema names, or else creates it. */
int varve_table_ensure(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, struct varve_error *err);

/* The latest schema, with the defaults filled in. It never changes, and is valid until the store is
 * closed. Through a mount, it is the latest as of when the table was last found or listed. */
const struct varve_schema *varve_table_schema(const struct varve_table *table);

/* Likewise the schema of a time, or NULL if the table did not exist then. */
const struct varve_schema *varve_table_schema_at(const struct varve_table *table, int64_t as_of);

/* -ENOENT if the schema has no family of that name, or has dropped it. */
int varve_family_find(const struct varve_schema *schema, const char *name, uint32_t *out,
                      struct varve_error *err);

/* The next three are atomic, durable when they return, and take no longer for a large table. They
 * are history like any commit: a read of an earlier time sees the cells and the schema of then.
 * -EPERM for a "varve." table. */

/* Each family replaces the settings of its namesake, or is added, or with is_dropped is dropped.
 * Families keep their indexes. A cell that `versions` or a ttl has hidden stays hidden when those
 * are raised. A version_unit changes only by dropping the family and adding it again, and one
 * family must remain. Writing to a dropped family is -ENOENT. */
int varve_table_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                      struct varve_error *err);

/* Deletes every cell. */
int varve_table_truncate(struct varve_table *table, struct varve_error *err);

/* Frees the name. The handle still reads history and earlier times; all else gives -ENOENT. */
int varve_table_drop(struct varve_table *table, struct varve_error *err);

/* Makes a new table with the cells and the schema that `table` had at `as_of`, which is the clone's
 * fork time. It copies nothing, and is durable when it returns. From then on, no write, alter,
 * truncate or drop of either table shows in the other; an erasure in `table` reaches the cells that
 * the clone has inherited. Read as of a time before its fork, a clone shows its parent's past.
 *
 * A clone keeps its fork time readable, as a snapshot would. It shares its first ancestor's policy,
 * which it can set only once that is dropped. -EEXIST if the name is taken, -ERANGE if the time is
 * not readable, -ENOENT if the table did not exist then, -EINVAL if it has no_history, -EMLINK
 * beyond VARVE_MAX_CLONE_DEPTH, and -EPERM if either is a "varve." table. */
int varve_table_clone(struct varve_table *table, const char *name, int64_t as_of,
                      struct varve_table **out, struct varve_error *err);

/* Whether the table is a clone. If so, gives its fork time and its parent, which may have been
 * dropped since. Either output may be NULL. */
bool varve_table_origin(const struct varve_table *table, struct varve_table **parent,
                        int64_t *forked);

/* ---- Writing ---- */

struct varve_column {
    struct varve_slice row;
    uint32_t family;
    struct varve_slice qualifier;
};

/* Names bytes that are kept outside the sorted files, once however often they are put. A cluster
 * stores them once for each batch. */
struct varve_blob {
    uint64_t pack;
    uint32_t record;
    uint32_t size;
};

/* Changes to any rows of any tables, applied wholly or not at all. Within a batch, later
 * operations win. The operations copy their arguments. The first one that fails (a limit, memory,
 * a blob that cannot be written) makes the rest do nothing, and varve_batch_commit reports it. */
struct varve_batch;

int varve_batch_new(struct varve *db, struct varve_batch **out, struct varve_error *err);
void varve_batch_free(struct varve_batch *batch); /* Accepts NULL. */

/* A batch that only deletes may use some of the reserve when the disk is full. This lets the next
 * commit do so whatever it holds; call it before adding to the batch. */
void varve_batch_allow_reserve(struct varve_batch *batch);

void varve_put(struct varve_batch *batch, struct varve_table *table,
               const struct varve_column *column, int64_t version, struct varve_slice value);

/* Stores `bytes` as a blob now, on the calling thread, and puts a reference to it. Through a mount
 * or in a cluster, the batch keeps them until the commit. */
void varve_put_blob(struct varve_batch *batch, struct varve_table *table,
                    const struct varve_column *column, int64_t version, struct varve_slice bytes);

/* Puts another reference to a blob that a read of this store returned. -ESTALE if it has been
 * collected since, which cannot happen while a time that sees it is pinned. */
void varve_put_reference(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, int64_t version,
                         const struct varve_blob *blob);

/* A delete hides what was put before it, whatever the version, and nothing that is put later. */
void varve_delete_version(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t version);
void varve_delete_column(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column);

/* Deletes the columns from first->qualifier up to, and without, `end`. An empty `end` is open. */
void varve_delete_columns(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *first, struct varve_slice end);
void varve_delete_family(struct varve_batch *batch, struct varve_table *table,
                         struct varve_slice row, uint32_t family);
void varve_delete_row(struct varve_batch *batch, struct varve_table *table, struct varve_slice row);

/* Values compare as unsigned bytes. */
enum varve_test {
    VARVE_ANY,
    VARVE_EQUAL,
    VARVE_NOT_EQUAL,
    VARVE_LESS,
    VARVE_AT_MOST,
    VARVE_GREATER,
    VARVE_AT_LEAST,
    VARVE_STARTS_WITH,
    VARVE_CONTAINS,
};

struct varve_filter {
    enum varve_test test;
    struct varve_slice operand;
};

/* Conditions on a column's highest version, as it is just before the batch. If one does not hold,
 * varve_batch_commit changes nothing and gives -ECANCELED. */

/* It exists, and its value passes the filter. */
void varve_require_value(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, const struct varve_filter *filter);

/* It is still the cell that a read found with this commit time; or, with 0, there is none. */
void varve_require_commit(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t committed);

/* Commits the batch and, whatever the outcome, empties it for reuse. Once this has returned, reads
 * see the batch and it survives the death of the process; see varve_sync for power cuts. Waits
 * while flushing lags behind. `time` may be NULL. An empty batch gives the last commit's time. */
int varve_batch_commit(struct varve_batch *batch, int64_t *time, struct varve_error *err);

/* Each of these reads a column's highest version and replaces it, atomically. The new cell has the
 * automatic version, or the old one's if that is higher, so it is always the one that a get sees.
 */

int varve_set(struct varve_table *table, const struct varve_column *column,
              struct varve_slice value, struct varve_error *err);

/* A counter is a signed 64-bit number in decimal text, and 0 while it is missing. -EDOM if the cell
 * holds anything but that and white space; -EOVERFLOW if the sum does not fit. `sum` may be NULL.
 */
int varve_increment(struct varve_table *table, const struct varve_column *column, int64_t delta,
                    int64_t *sum, struct varve_error *err);

int varve_append(struct varve_table *table, const struct varve_column *column,
                 struct varve_slice suffix, struct varve_error *err);

/* Returns 1 if the column held `expected`, or with NULL was missing, and now holds `value`; else
 * 0. */
int varve_compare_and_set(struct varve_table *table, const struct varve_column *column,
                          const struct varve_slice *expected, struct varve_slice value,
                          struct varve_error *err);

/* ---- Reading ---- */

struct varve_cell {
    struct varve_column column;
    int64_t version;
    int64_t committed;
    /* From VARVE_SCAN_HISTORY: when it ceased to be visible, or VARVE_FOREVER. If that was after
     * the scan's as_of, it may be either: all that holds is that `ended` is later than as_of. */
    int64_t ended;
    bool is_blob;
    struct varve_slice value; /* Unless is_blob. */
    struct varve_blob blob;   /* If is_blob. */
};

/* Returns 1 and the column's highest version as of a time, or 0 if it had none. */
int varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
              struct varve_cell **out, struct varve_error *err);

/* The same for several columns, all as of one instant unless the table has no_history. out[i] is
 * NULL where there was no cell. */
int varve_get_many(struct varve_table *table, const struct varve_column *columns, size_t count,
                   int64_t as_of, struct varve_cell **out, struct varve_error *err);
void varve_cell_free(struct varve_cell *cell); /* For the cells of those two. Accepts NULL. */

enum varve_scan_kind {
    VARVE_SCAN_CELLS, /* What is visible as of one time. */
    /* Every put that is visible at some readable time up to as_of, whatever `versions` says. */
    VARVE_SCAN_HISTORY,
    /* The rows that may differ between `since` and as_of, other than by a ttl: one cell for each
     * row and family, of which only those two are set. It costs in proportion to the changes. */
    VARVE_SCAN_CHANGES,
};

/* A zeroed query reads the highest version of every column of the present. Ranges include their
 * start and exclude their end; an empty end is open. */
struct varve_query {
    struct varve_slice from_row;
    struct varve_slice to_row;
    bool one_row;              /* Just from_row. Faster than the same range. */
    struct varve_slice prefix; /* Only the rows of the range that start with it. */
    bool reverse;              /* The same rows, last first. Each row's cells keep their order. */
    uint64_t limit;            /* Unless 0, the most rows to yield. */

    uint64_t families;                  /* Bit N selects all of family N. */
    const struct varve_column *columns; /* Selects these too, whatever their `row`. */
    size_t column_count;                /* With no bit and no column, all is selected. */
    struct varve_slice from_qualifier;
    struct varve_slice to_qualifier;

    bool has_version_range;
    int64_t min_version; /* Both included. */
    int64_t max_version;
    uint32_t versions;          /* The most of each column, within that range. */
    struct varve_filter filter; /* Of those, only the cells whose values pass. */

    int64_t as_of; /* -ERANGE if it is in the future, or retention has removed it. */
    enum varve_scan_kind kind;
    int64_t since;     /* For VARVE_SCAN_CHANGES. Checked and pinned as as_of is. */
    bool lengths_only; /* Spares reading large values: a cell's value.ptr may then be NULL. */
};

/* Yields cells by row, family, qualifier and falling version, all as of one instant, which it
 * pins. It copies the query. */
struct varve_scan;

int varve_scan_open(struct varve_table *table, const struct varve_query *query,
                    struct varve_scan **out, struct varve_error *err);

/* Returns 1 for a cell, which is borrowed until the next call, or 0 at the end. */
int varve_scan_next(struct varve_scan *scan, struct varve_cell *cell, struct varve_error *err);
void varve_scan_close(struct varve_scan *scan); /* Accepts NULL. */

/* Reads `len` bytes from `offset`. They must lie within the blob. */
int varve_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset, uint32_t len,
                    void *out, struct varve_error *err);

/* ---- Retention ---- */

/* Which past times stay readable, by their age. Neither a jump of the system's clock nor time that
 * the machine was asleep or off adds to an age. */
struct varve_policy {
    int64_t all_ns;    /* Every instant. Each of the three may be VARVE_FOREVER. */
    int64_t hourly_ns; /* One an hour. */
    int64_t daily_ns;  /* The end of each local day. */
    /* Unless 0, old times go early to keep the store this small; but none of the last 24 hours, or
     * of all_ns if that is shorter. */
    uint64_t max_bytes;
};

enum {
    VARVE_POLICY_TEXT_SIZE = 128
};

/* Spelled as in "all:48h+hourly:14d+daily:90d+max:200G"; the default is that without its max. */
int varve_policy_parse(const char *text, struct varve_policy *out, struct varve_error *err);
void varve_policy_format(const struct varve_policy *policy, char out[VARVE_POLICY_TEXT_SIZE]);

/* Whether `next` would remove a time sooner than `current`. */
bool varve_policy_shortens(const struct varve_policy *current, const struct varve_policy *next);

/* Here and below, a NULL table stands for the store: that is, for every table that has no policy
 * of its own. Returns whether the table has one. */
bool varve_retention_get(struct varve *db, const struct varve_table *table,
                         struct varve_policy *out);

/* Durable when it returns. The store applies it in the background, or at varve_gc. Only the store's
 * policy can have a max, and "varve." tables none of their own. */
int varve_retention_set(struct varve *db, const struct varve_table *table,
                        const struct varve_policy *policy, struct varve_error *err);

/* A policy may have a lock. Every instant younger than its age then stays readable, whatever the
 * rest of the policy says. These are -EPERM: erasing, deleting a snapshot that was made within that
 * age, changing the secret, and making a table with no_history. The store's lock covers every
 * table, also those with a policy of their own. varve_retention_set leaves a lock as it is. */
struct varve_lock {
    int64_t age_ns;      /* In force now. 0 if there is no lock. */
    int64_t next_age_ns; /* The last that was set. If that is lower, */
    int64_t wait_ns;     /* it takes effect after this much more time, counted as ages are. */
};

/* The lock of the policy that varve_retention_get gives. */
int varve_lock_get(struct varve *db, const struct varve_table *table, struct varve_lock *out,
                   struct varve_error *err);

/* Sets a policy and its lock's age, or 0, in one step. An age below the one in force takes effect
 * only after that one has passed. So a lock of VARVE_FOREVER can never be ended. */
int varve_retention_set_with_lock(struct varve *db, const struct varve_table *table,
                                  const struct varve_policy *policy, int64_t lock_ns,
                                  struct varve_error *err);

/* For text that may have a part such as "+lock:7d", which varve_policy_parse refuses. */
int varve_policy_parse_with_lock(const char *text, struct varve_policy *out, int64_t *lock_ns,
                                 struct varve_error *err);
void varve_policy_format_with_lock(const struct varve_policy *policy, int64_t lock_ns,
                                   char out[VARVE_POLICY_TEXT_SIZE]);

/* A policy with all its tiers. struct varve_policy has no room for weeks and months: parsing
 * refuses them there, and the functions that take one leave them as they are. */
struct varve_retention {
    int64_t all_ns;
    int64_t hourly_ns;
    int64_t daily_ns;
    int64_t weekly_ns;  /* The end of each local Sunday. */
    int64_t monthly_ns; /* The end of each local month. */
    uint64_t max_bytes;
};

enum {
    VARVE_RETENTION_TEXT_SIZE = 160
};

/* Each does for that structure what its namesake above does, or the one that ends in _with_lock. */
int varve_retention_parse(const char *text, struct varve_retention *out, int64_t *lock_ns,
                          struct varve_error *err);
void varve_retention_format(const struct varve_retention *policy, int64_t lock_ns,
                            char out[VARVE_RETENTION_TEXT_SIZE]);
bool varve_retention_shortens(const struct varve_retention *current,
                              const struct varve_retention *next);
bool varve_retention_get_tiers(struct varve *db, const struct varve_table *table,
                               struct varve_retention *out);
int varve_retention_set_tiers(struct varve *db, const struct varve_table *table,
                              const struct varve_retention *policy, int64_t lock_ns,
                              struct varve_error *err);

/* The nearest readable time at or before `time`, or 0 if there is none; and at or after it. */
int64_t varve_readable_before(struct varve *db, const struct varve_table *table, int64_t time);
int64_t varve_readable_after(struct varve *db, const struct varve_table *table, int64_t time);

/* Keeps a time readable until it is unpinned, which must be before the store is closed. -ERANGE if
 * it is not readable now. */
struct varve_pin;
int varve_pin(struct varve *db, const struct varve_table *table, int64_t time,
              struct varve_pin **out, struct varve_error *err);
void varve_unpin(struct varve_pin *pin); /* Accepts NULL. */

/* Visits, oldest first, the readable times that first show a second's changes. If there are more
 * than `most`, which is at least 100, it visits fewer the older they are. */
typedef int varve_moment_visitor(void *context, int64_t time);
int varve_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit, void *context,
                      struct varve_error *err);

/* Applies the policies now, and returns once the space is free. `freed_bytes` may be NULL. */
int varve_gc(struct varve *db, uint64_t *freed_bytes, struct varve_error *err);

/* About how much varve_gc would free, were `policy` the store's. That may be NULL. Writes nothing.
 */
int varve_gc_estimate(struct varve *db, const struct varve_policy *policy, uint64_t *bytes,
                      struct varve_error *err);
int varve_gc_estimate_tiers(struct varve *db, const struct varve_retention *policy, uint64_t *bytes,
                            struct varve_error *err);

/* As varve_snapshot_list, with about how many bytes each snapshot holds that neither the present,
 * another snapshot nor a policy does. Reads all sorted files. */
typedef int varve_holding_visitor(void *context, const char *name, int64_t time, uint64_t bytes);
int varve_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                            struct varve_error *err);

struct varve_erasure {
    struct varve_table *table;
    struct varve_column column;
    bool whole_row; /* Else just that column. */
};

/* Removes every cell committed so far to these places from the present and all the past, snapshots
 * and pins included; wholly or not at all. When it returns, no file of the store holds their bytes
 * or keys, but for blobs that other cells refer to and the files that a repair has set aside. If it
 * fails or is interrupted after reads have begun to honour it, the store finishes it later. Every
 * cell that no readable time can see, and so no scan can name, goes from the files as well, even if
 * `count` is 0.
 *
 * The table's clones lose what they have inherited there, and keep their own cells. In a clone, a
 * place with an inherited cell is refused with -EPERM, unless the call erases that place in the
 * ancestor too. */
int varve_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                struct varve_error *err);

/* ---- Regions ---- */

struct varve_region {
    const char *table;
    uint64_t id;
    struct varve_slice from_row;
    struct varve_slice to_row; /* Excluded; empty for a table's last region. */
    uint32_t live_files;
    uint32_t history_files;
    uint64_t live_bytes; /* Of a file that a split left shared, this region's part. */
    uint64_t history_bytes;
    bool is_dropped; /* Its table is, and another may have the name. */
    /* In a cluster, the address that serves it. Else, or while none does, "". */
    const char *server;
};

typedef int varve_region_visitor(void *context, const struct varve_region *region);
int varve_region_list(struct varve *db, varve_region_visitor *visit, void *context,
                      struct varve_error *err);

/* The store does these by itself; a caller only chooses the moment. */

/* Writes the memstores to sorted files and lets go of the log. */
int varve_flush(struct varve *db, struct varve_error *err);

/* Flushes, then leaves nothing in the table's live files that the present cannot see. */
int varve_compact(struct varve_table *table, struct varve_error *err);

/* Makes `row` the first of a region. Does nothing if it is already. Small neighbours are merged,
 * but not across a boundary that was made this way. */
int varve_split(struct varve_table *table, struct varve_slice row, struct varve_error *err);

/* Joins the region that starts at `row` to the one before. -ENOENT if none starts there. */
int varve_merge(struct varve_table *table, struct varve_slice row, struct varve_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
