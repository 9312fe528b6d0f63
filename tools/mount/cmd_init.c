
#include "fs/core/fs.h"
#include "fuse/daemon/requests/store_open.h"
#include "region/catalog/schema.h"
#include "table/embedded.h"
#include "table/guarded_calls.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"
#include "tools/mount/cmd_mount.h"

static const struct flag encrypt_flag = {"encrypt", 0, NULL,
                                         "encrypt the store; --key-file implies this"};
static const struct flag retain_flag = {"retain", 0, "POLICY",
                                        "how long to keep history; see 'varve retain'"};
static const struct flag reattach_flag = {"reattach", 0, NULL,
                                          "only tell a new ZooKeeper of a store in the pool"};

struct retention {
    struct varve_retention policy;
    int64_t lock_ns;
};

/* Closes `db`. */
static int fill(struct varve *db, const struct retention *retention, vv_error *err) {
    /* A new store has no history to lose, so a run may choose its policy too. */
    int rc = retention ? guarded_retention_set(&authority_full, db, NULL, &retention->policy,
                                               &retention->lock_ns, err)
                       : 0;
    if (rc == 0) rc = fs_format(db, err);
    return store_close(db, rc, err);
}

static int is_content(void *context, struct varve_table *table) {
    (void)context;
    const struct varve_schema *const schema = varve_table_schema(table);
    return !schema_is_system(schema) || strcmp(schema->name, "varve.fs") == 0;
}

static int refuse_existing(vv_error *err) {
    return vv_fail(err, -EEXIST, "there is a store already; mount it, or choose another name");
}

/* A store with neither a filesystem nor a table is what an init leaves if it fails near its end. */
static int check_unfinished(struct varve *db, vv_error *err) {
    const int has_content = varve_table_list(db, VARVE_PRESENT, is_content, NULL, err);
    return has_content > 0 ? refuse_existing(err) : has_content;
}

/* Returns whether there is an unfinished store. Opens it as a reader, since exclusive access would
 * stop its servers. */
static int look_for_store(const char *address, vv_slice secret, vv_error *err) {
    struct varve *db = NULL;
    const int rc =
        varve_open(address, &(struct varve_options){.read_only = true, .secret = secret}, &db, err);
    if (rc < 0) return rc == -ENOKEY || rc == -EKEYREJECTED ? refuse_existing(err) : false;
    return store_close(db, check_unfinished(db, err), err) < 0 ? vv_error_code(err) : true;
}

static int make_in_cluster(const char *address, const char *pool,
                           const struct varve_options *options, const struct retention *retention,
                           vv_error *err) {
    if (exclusive_register(address, NULL, pool, false, err) < 0) return vv_error_code(err);
    const int is_begun = look_for_store(address, options->secret, err);
    if (is_begun < 0) return is_begun;
    const struct exclusive_options taking = {.use = is_begun ? EXCLUSIVE_TO_CHANGE
                                                             : EXCLUSIVE_TO_CREATE,
                                             .purpose = options->purpose,
                                             .wait_ms = STORE_TAKEOVER_MS,
                                             .secret = options->secret};
    struct varve_options opening = *options;
    if (is_begun) opening.mode = VARVE_OPEN_EXISTING;
    struct store_files store = {0};
    struct varve *db = NULL;
    int rc = store_files_open(address, &taking, &store, err);
    if (rc == 0) rc = embedded_open(store.env, &opening, EMBEDDED_INLINE, &db, err);
    /* Again, as another process may have finished it meanwhile. */
    if (rc == 0 && check_unfinished(db, err) < 0) rc = store_close(db, vv_error_code(err), err);
    if (rc == 0) rc = fill(db, retention, err);
    store_files_close(&store);
    if (rc == 0)
        output_notice("made a new %sstore in %s", options->secret.len ? "encrypted " : "", address);
    return rc;
}

static int make_in_directory(const char *path, const struct varve_options *options,
                             const struct retention *retention, vv_error *err) {
    struct varve *db = NULL;
    if (store_open(path, *options, &db, err) < 0) return vv_error_code(err);
    if (announce_if_new(db, path, err) < 0) return store_close(db, vv_error_code(err), err);
    return fill(db, retention, err);
}

static int check_flags(const struct arguments *arguments, vv_error *err) {
    const bool has_pool = arguments_find(arguments, &pool_flag) != NULL;
    if (address_is_cluster(arguments->operands[0]))
        return has_pool ? 0
                        : vv_fail(err, -EINVAL,
                                  "a cluster's store needs --pool, a Ceph pool that exists");
    if (!has_pool && !arguments_find(arguments, &reattach_flag)) return 0;
    return vv_fail(err, -EINVAL, "--pool and --reattach are only for zk://...");
}

static int run(const struct arguments *arguments, vv_error *err) {
    const char *const store = arguments->operands[0];
    const char *const pool = arguments_value(arguments, &pool_flag);
    if (check_flags(arguments, err) < 0) return vv_error_code(err);
    if (arguments_find(arguments, &reattach_flag))
        return exclusive_register(store, NULL, pool, true, err) < 0
                   ? vv_wrap(err, "cannot reattach %s", store)
                   : 0;
    const char *const retain = arguments_value(arguments, &retain_flag);
    struct retention given;
    if (retain && varve_retention_parse(retain, &given.policy, &given.lock_ns, err) < 0)
        return vv_error_code(err);
    struct varve_options options = {.mode = VARVE_CREATE_NEW, .purpose = "making the store"};
    if ((arguments_find(arguments, &encrypt_flag) || secret_file()) &&
        secret_for_new_store(&options.secret, err) < 0) {
        return vv_error_code(err);
    }
    const struct retention *const chosen = retain ? &given : NULL;
    if (!pool) return make_in_directory(store, &options, chosen, err);
    if (make_in_cluster(store, pool, &options, chosen, err) == 0) return 0;
    return vv_wrap(err, "cannot make store %s", store);
}

const struct command init_command = {
    .name = "init",
    .operands = {"STORE"},
    .flags = {&encrypt_flag, &retain_flag, &pool_flag, &reattach_flag},
    .summary = "make a store without mounting it",
    .details = "Makes a store, with an empty filesystem, in the directory STORE, which must be\n"
               "missing or empty. A store has to exist before fstab can mount it.\n"
               "Whether it is encrypted cannot be changed later, and without its passphrase or\n"
               "key nobody can read it.\n\n"
               "With zk://HOST:PORT[,HOST:PORT...]/NAME for STORE, makes it in a Ceph pool, and\n"
               "the cluster key's file if that is missing.",
    .example = "varve init /srv/work.varve --retain all:7d+daily:365d",
    .run = run,
};
