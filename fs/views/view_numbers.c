#include "fs/views/view_numbers.h"

#include <pthread.h>
#include <search.h>
#include <xxhash.h>

#include "base/endian.h"
#include "base/vec.h"
#include "table/system_tables.h"

enum {
    CACHE_SLOTS = 1024,
    MAX_UNSTORED = 1 << 18, /* About 30 MiB. */
};

/* The first byte of a row. Views are counted by a serial, from which the number follows. */
enum row_kind {
    ROW_COUNT = 'c',  /* Holds the next serial. */
    ROW_NUMBER = 'n', /* With a number; holds that view's ROW_TIME key. */
    ROW_TIME = 't',   /* With a time and a name; holds the serial. */
};

/* A view of a branch has a slash after its name, which no name can hold, and then a letter and a
 * number. */
enum branch_suffix {
    SUFFIX_PRESENT = 'b', /* With the incarnation. */
    SUFFIX_PAST = 'p',    /* With the number of the branch's present. */
    SUFFIX_BYTES = 2 + sizeof(uint32_t),
};

enum {
    NAME_OFFSET = 1 + sizeof(int64_t)
};

struct key {
    size_t len;
    uint8_t bytes[NAME_OFFSET + FS_MAX_NAME + SUFFIX_BYTES];
};

struct unstored {
    vv_slice key; /* First, so that these compare as their keys. */
    uint64_t serial;
    uint8_t bytes[];
};

struct view_numbers {
    struct varve *db;
    struct varve_table *table; /* NULL if the store could not take it. */
    uint32_t supply;
    uint64_t first_serial; /* Since opening. */

    /* Held across a commit, which reads of other views never wait for. */
    pthread_mutex_t assign_mu;
    uint64_t next_serial;

    pthread_mutex_t mu;
    struct view cache[CACHE_SLOTS];
    /* Views whose rows could not be stored: the past must open on a full disk too, and in a store
     * that is only read. Changing these takes both locks. */
    VEC(struct unstored *) unstored; /* By serial. */
    void *unstored_by_key;           /* For tsearch. Owns them. */
};

static const struct varve_family family = {.name = "view", .version_unit = VARVE_UNIT_NS};
static const struct varve_schema schema = {
    .name = "varve.views", .families = &family, .family_count = 1, .no_history = true};
static const struct key count_key = {1, {ROW_COUNT}};

static struct key make_key(enum row_kind kind, uint64_t number, const char *name) {
    const size_t name_len = strlen(name);
    VV_ASSERT(name_len <= FS_MAX_NAME);
    struct key key = {1 + sizeof number + name_len, {(uint8_t)kind}};
    store_u64(key.bytes + 1, number);
    memcpy(key.bytes + 1 + sizeof number, name, name_len);
    return key;
}

static void add_suffix(struct key *key, enum branch_suffix kind, uint32_t number) {
    uint8_t *const suffix = key->bytes + key->len;
    suffix[0] = '/';
    suffix[1] = (uint8_t)kind;
    store_u32(suffix + 2, number);
    key->len += SUFFIX_BYTES;
}

/* NULL if it has none. */
static const uint8_t *suffix_of(const struct key *key) {
    if (key->len < NAME_OFFSET + SUFFIX_BYTES) return NULL;
    const uint8_t *const suffix = key->bytes + key->len - SUFFIX_BYTES;
    return *suffix == '/' ? suffix : NULL;
}

static vv_slice bytes_of(const struct key *key) {
    return slice_of(key->bytes, key->len);
}

static uint32_t number_of(const struct view_numbers *n, uint64_t serial) {
    return (uint32_t)(serial % n->supply) + 1;
}

/* The generation comes from the key, so it is right even if a power cut has undone the count. */
static struct view view_of(uint32_t number, const struct key *key) {
    struct view view = {.number = number,
                        .generation = XXH32(key->bytes, key->len, 0),
                        .time = (int64_t)load_u64(key->bytes + 1)};
    const uint8_t *const suffix = suffix_of(key);
    if (suffix) view.branch = suffix[1] == SUFFIX_PRESENT ? number : load_u32(suffix + 2);
    return view;
}

static int get(const struct view_numbers *n, const struct key *key, struct key *value,
               vv_error *err) {
    if (!n->table) return 0;
    struct varve_cell *cell = NULL;
    int rc = varve_get(n->table, &(struct varve_column){.row = bytes_of(key)}, VARVE_PRESENT, &cell,
                       err);
    if (rc <= 0) return rc;
    const size_t least = sizeof(uint64_t) + (key->bytes[0] == ROW_NUMBER);
    if (cell->value.len < least || cell->value.len > sizeof value->bytes) {
        rc = vv_fail(err, -EBADMSG, "malformed row in %s", schema.name);
    } else {
        value->len = cell->value.len;
        memcpy(value->bytes, cell->value.ptr, value->len);
    }
    varve_cell_free(cell);
    return rc;
}

static int get_serial(const struct view_numbers *n, const struct key *key, uint64_t *serial,
                      vv_error *err) {
    struct key value;
    const int found = get(n, key, &value, err);
    if (found > 0) *serial = load_u64(value.bytes);
    return found;
}

static void put(const struct view_numbers *n, struct varve_batch *batch, const struct key *key,
                vv_slice value) {
    varve_put(batch, n->table, &(struct varve_column){.row = bytes_of(key)}, VARVE_AUTO_VERSION,
              value);
}

static void put_serial(const struct view_numbers *n, struct varve_batch *batch,
                       const struct key *key, uint64_t serial) {
    uint8_t value[sizeof serial];
    store_u64(value, serial);
    put(n, batch, key, slice_of(value, sizeof value));
}

int view_numbers_open(struct varve *db, uint32_t supply, struct view_numbers **out, vv_error *err) {
    struct view_numbers *n = calloc(1, sizeof *n);
    if (!n) return vv_fail_memory(err);
    n->db = db;
    n->supply = supply;
    pthread_mutex_init(&n->assign_mu, NULL);
    pthread_mutex_init(&n->mu, NULL);
    /* A follower's numbers would clash with those that the writer goes on to store. */
    const int rc =
        system_tables_are_remote(db) ? 0 : system_tables_ensure(db, &schema, &n->table, err);
    if ((rc < 0 && !fs_is_unwritable(rc)) || get_serial(n, &count_key, &n->first_serial, err) < 0) {
        view_numbers_close(n);
        return vv_wrap(err, "open the list of views");
    }
    n->next_serial = n->first_serial;
    *out = n;
    return 0;
}

void view_numbers_close(struct view_numbers *n) {
    if (!n) return;
    tdestroy(n->unstored_by_key, free);
    VEC_FREE(&n->unstored);
    pthread_mutex_destroy(&n->mu);
    pthread_mutex_destroy(&n->assign_mu);
    free(n);
}

/* The kernel may hold any number that this mount has shown it, so none of those may be reused. A
 * mount therefore keeps to half a supply on either side of its first serial. */
static bool is_in_window(const struct view_numbers *n, uint64_t serial) {
    const uint32_t half = n->supply / 2;
    return serial + half >= n->first_serial && serial < n->first_serial + half;
}

static int find_serial(struct view_numbers *n, const struct key *key, uint64_t *serial,
                       vv_error *err) {
    const vv_slice wanted = bytes_of(key);
    pthread_mutex_lock(&n->mu);
    struct unstored *const *const unstored = tfind(&wanted, &n->unstored_by_key, slice_compare_at);
    if (unstored) *serial = (*unstored)->serial;
    pthread_mutex_unlock(&n->mu);
    const int found = unstored ? 1 : get_serial(n, key, serial, err);
    return found > 0 ? is_in_window(n, *serial) : found;
}

/* Deletes the row of the number's last holder, unless that has been given a newer number. */
static int evict(const struct view_numbers *n, struct varve_batch *batch, uint32_t number,
                 vv_error *err) {
    const struct key number_key = make_key(ROW_NUMBER, number, "");
    struct key holder = {0};
    uint64_t serial = 0;
    int found = get(n, &number_key, &holder, err);
    if (found > 0) found = get_serial(n, &holder, &serial, err);
    if (found > 0 && number_of(n, serial) == number)
        varve_delete_column(batch, n->table, &(struct varve_column){.row = bytes_of(&holder)});
    return found;
}

static int store(const struct view_numbers *n, const struct key *key, uint64_t serial,
                 vv_error *err) {
    if (!n->table) return vv_fail(err, -EROFS, "the list of views could not be made");
    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(n->db, &batch, err) < 0) return vv_error_code(err);
    const struct key number_key = make_key(ROW_NUMBER, number_of(n, serial), "");
    int rc = evict(n, batch, number_of(n, serial), err);
    put(n, batch, &number_key, bytes_of(key));
    put_serial(n, batch, key, serial);
    put_serial(n, batch, &count_key, serial + 1);
    if (rc >= 0) rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return rc;
}

static bool remember_locked(struct view_numbers *n, const struct key *key, uint64_t serial) {
    if (n->unstored.len >= MAX_UNSTORED || !VEC_RESERVE(&n->unstored, n->unstored.len + 1))
        return false;
    struct unstored *const u = malloc(sizeof *u + key->len);
    if (!u) return false;
    u->key = slice_of(memcpy(u->bytes, key->bytes, key->len), key->len);
    u->serial = serial;
    if (tsearch(u, &n->unstored_by_key, slice_compare_at)) return VEC_PUSH(&n->unstored, u);
    free(u);
    return false;
}

static int add_locked(struct view_numbers *n, const struct key *key, uint64_t *serial,
                      vv_error *err) {
    const int found = find_serial(n, key, serial, err);
    if (found != 0) return found;
    *serial = n->next_serial;
    if (!is_in_window(n, *serial))
        return vv_fail(err, -EOVERFLOW, "one mount can open %u new views; unmount and mount again",
                       n->supply / 2);

    int rc = store(n, key, *serial, err);
    const uint32_t number = number_of(n, *serial);
    pthread_mutex_lock(&n->mu);
    if (rc < 0 && remember_locked(n, key, *serial)) rc = 0;
    if (rc == 0) {
        n->cache[number % CACHE_SLOTS] = view_of(number, key);
        n->next_serial++;
    }
    pthread_mutex_unlock(&n->mu);
    return rc;
}

static int assign(struct view_numbers *n, const struct key *key, struct view *out, vv_error *err) {
    uint64_t serial = 0;
    int rc = find_serial(n, key, &serial, err);
    if (rc == 0) {
        pthread_mutex_lock(&n->assign_mu);
        rc = add_locked(n, key, &serial, err);
        pthread_mutex_unlock(&n->assign_mu);
    }
    if (rc < 0) return rc;
    *out = view_of(number_of(n, serial), key);
    return 0;
}

int view_numbers_assign(struct view_numbers *n, int64_t time, const char *name, struct view *out,
                        vv_error *err) {
    return view_numbers_assign_in(n, 0, time, name, out, err);
}

int view_numbers_assign_in(struct view_numbers *n, uint32_t branch, int64_t time, const char *name,
                           struct view *out, vv_error *err) {
    struct key key = make_key(ROW_TIME, (uint64_t)time, name);
    if (branch) add_suffix(&key, SUFFIX_PAST, branch);
    return assign(n, &key, out, err);
}

int view_numbers_assign_branch(struct view_numbers *n, const struct fs_branch_info *branch,
                               uint32_t incarnation, struct view *out, vv_error *err) {
    struct key key = make_key(ROW_TIME, (uint64_t)branch->forked, branch->name);
    add_suffix(&key, SUFFIX_PRESENT, incarnation);
    return assign(n, &key, out, err);
}

bool view_numbers_are_scarce(struct view_numbers *n) {
    pthread_mutex_lock(&n->mu);
    const bool are_scarce = n->next_serial - n->first_serial >= n->supply / 4;
    pthread_mutex_unlock(&n->mu);
    return are_scarce;
}

static int compare_serials(const void *serial, const void *entry) {
    return VV_ORDER(*(const uint64_t *)serial, (*(struct unstored *const *)entry)->serial);
}

/* Those that were not stored are all from this mount, so the number tells the serial. */
static const struct unstored *find_unstored_locked(const struct view_numbers *n, uint32_t number) {
    const uint64_t ahead = (uint64_t)number + n->supply - number_of(n, n->first_serial);
    const uint64_t serial = n->first_serial + ahead % n->supply;
    if (n->unstored.len == 0) return NULL;
    struct unstored *const *const found = bsearch(&serial, n->unstored.at, n->unstored.len,
                                                  sizeof(struct unstored *), compare_serials);
    return found ? *found : NULL;
}

static int load_key_locked(const struct view_numbers *n, uint32_t number, struct key *out,
                           vv_error *err) {
    const struct unstored *const unstored = find_unstored_locked(n, number);
    if (unstored) {
        out->len = unstored->key.len;
        memcpy(out->bytes, unstored->bytes, out->len);
        return 1;
    }
    const struct key number_key = make_key(ROW_NUMBER, number, "");
    return get(n, &number_key, out, err);
}

int view_numbers_find(struct view_numbers *n, uint32_t number, struct view *out, vv_error *err) {
    VV_ASSERT(number != VIEW_MOUNTED);
    pthread_mutex_lock(&n->mu);
    struct view *const slot = &n->cache[number % CACHE_SLOTS];
    int found = 1;
    if (slot->number != number) {
        struct key key;
        found = load_key_locked(n, number, &key, err);
        if (found > 0) *slot = view_of(number, &key);
    }
    if (found > 0) *out = *slot;
    pthread_mutex_unlock(&n->mu);
    return found;
}

int view_numbers_name(struct view_numbers *n, uint32_t number, char out[static FS_MAX_NAME + 1],
                      vv_error *err) {
    struct key key;
    pthread_mutex_lock(&n->mu);
    const int found = load_key_locked(n, number, &key, err);
    pthread_mutex_unlock(&n->mu);
    if (found <= 0) return found;
    const size_t stored = key.len - NAME_OFFSET - (suffix_of(&key) ? SUFFIX_BYTES : 0);
    const size_t len = VV_MIN(stored, (size_t)FS_MAX_NAME);
    memcpy(out, key.bytes + NAME_OFFSET, len);
    out[len] = '\0';
    return 1;
}

/* ---- Checking ---- */

typedef int row_visitor(const struct view_numbers *n, const struct varve_cell *cell, vv_error *err);

static int visit_rows(struct varve *db, row_visitor *visit, vv_error *err) {
    struct view_numbers n = {.db = db, .supply = VIEW_MAX_NUMBER};
    int rc = varve_table_find(db, schema.name, &n.table, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    struct varve_scan *scan = NULL;
    rc = varve_scan_open(n.table, &(struct varve_query){0}, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;)
        rc = visit(&n, &cell, err);
    varve_scan_close(scan);
    return rc;
}

static int check_row(const struct view_numbers *n, const struct varve_cell *cell, vv_error *err) {
    struct key key = {.len = cell->column.row.len};
    struct key value = {0};
    if (key.len > sizeof key.bytes)
        return vv_fail(err, -EBADMSG, "malformed row in %s", schema.name);
    memcpy(key.bytes, cell->column.row.ptr, key.len);
    int rc = get(n, &key, &value, err);
    if (rc <= 0 || key.bytes[0] != ROW_TIME) return VV_MIN(rc, 0);

    /* In this order, a view that is evicted meanwhile is seen to have gone. */
    const uint64_t serial = load_u64(value.bytes);
    const struct key number_key = make_key(ROW_NUMBER, number_of(n, serial), "");
    struct key holder = {0};
    uint64_t next = 0;
    uint64_t serial_now = 0;
    rc = get(n, &number_key, &holder, err);
    if (rc >= 0) rc = get_serial(n, &count_key, &next, err);
    if (rc >= 0) rc = get_serial(n, &key, &serial_now, err);
    if (rc <= 0 || serial_now != serial) return VV_MIN(rc, 0);
    if (serial < next && slice_equal(bytes_of(&holder), bytes_of(&key))) return 0;
    return vv_fail(err, -EBADMSG, "a view's number is not its own");
}

int view_numbers_check(struct varve *db, vv_error *err) {
    return visit_rows(db, check_row, err);
}

static int delete_row(const struct view_numbers *n, const struct varve_cell *cell, vv_error *err) {
    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(n->db, &batch, err) < 0) return vv_error_code(err);
    varve_delete_column(batch, n->table, &cell->column);
    const int rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return rc;
}

int view_numbers_forget_all(struct varve *db, vv_error *err) {
    return visit_rows(db, delete_row, err);
}
