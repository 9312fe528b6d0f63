
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"

static const struct flag new_key_file_flag = {"new-key-file", 0, "FILE",
                                              "the new passphrase or key; else it is asked for"};

static int send_change(const struct target *target, vv_slice old, vv_slice next, vv_error *err) {
    Wire__ChangeKey change = WIRE__CHANGE_KEY__INIT;
    change.old_secret = wire_bytes(old);
    change.new_secret = wire_bytes(next);
    const Wire__Request *const request = WIRE_REQUEST(CHANGE_KEY, .change_key = &change);
    const struct listener listener = {.activity = "working", .expected = WIRE__REPLY__KIND_END};
    return client_stream(target, request, &listener, err);
}

static int run_change(const struct arguments *arguments, vv_error *err) {
    struct target target;
    if (target_find_around(arguments->operands[0], &target, err) < 0) return vv_error_code(err);
    /* The daemon would refuse too, but only after the user had typed a new passphrase. */
    if (target_is_another_users(&target))
        return vv_fail(err, -EACCES, "permission denied; run this as the mount's owner or root");
    if (store_is_at(target.store) && !store_is_encrypted(target.store)) {
        return vv_fail(err, -EINVAL, "%s is not encrypted; only 'varve init' can choose that",
                       target.store);
    }
    vv_slice old;
    struct secret next;
    int rc = secret_for_store(target.store, &old, err);
    if (rc == 0) {
        rc = secret_read_new(arguments_value(arguments, &new_key_file_flag), "--new-key-file",
                             &next, err);
    }
    if (rc == 0) rc = send_change(&target, old, secret_slice(&next), err);
    secret_wipe(&next);
    if (rc == 0) output_notice("changed; each replica keeps the old one until its next update");
    return rc;
}

const struct command key_change_command = {
    .name = "key",
    .action = "change",
    .operands = {"TARGET"},
    .flags = {&new_key_file_flag},
    .summary = "change an encrypted store's passphrase or key",
    .details = "Replaces the passphrase or key that opens the store, without rewriting its data.\n"
               "The old one is needed too, even while the store is mounted.",
    .example = "varve key change ~/work --key-file old.key --new-key-file new.key",
    .run = run_change,
};
