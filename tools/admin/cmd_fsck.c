#include <inttypes.h>
#include <stdio.h>

#include "fs/fsck/fs_check.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"

enum {
    COULD_NOT_CHECK = 8
};

static const struct flag repair_flag = {"repair", 0, NULL,
                                        "repair the store, which must be unmounted"};
static const struct flag from_flag = {"from", 0, "REPLICA", "take what is lost from this replica"};

struct report {
    uint32_t outcome;
    bool has_losses;
    json_t *findings; /* With --json. */
};

/* ---- For people ---- */

static void print_times(const Wire__Times *times) {
    if (times->until == 0) return;
    char from[TIME_TEXT_SIZE];
    char until[TIME_TEXT_SIZE] = "now";
    time_format(times->from, from);
    if (times->until != VARVE_FOREVER) time_format(times->until, until);
    printf("  (from %s until %s)", times->from ? from : "the start", until);
}

static int print_finding(const Wire__Finding *finding, vv_error *err) {
    printf("%s: ", finding->state);
    if (finding->inode) printf("inode %" PRIu64 ": ", finding->inode);
    const char *const parts[] = {finding->file, finding->table, finding->message};
    for (size_t i = 0; i < VV_COUNT(parts); i++) {
        if (parts[i] && output_text(parts[i], err) < 0) return vv_error_code(err);
        if (parts[i] && i + 1 < VV_COUNT(parts)) fputs(": ", stdout);
    }
    print_times(finding->times);
    putchar('\n');
    return 0;
}

static int print_affected(const Wire__Affected *affected, vv_error *err) {
    fputs("    ", stdout);
    if (output_text(affected->path, err) < 0) return vv_error_code(err);
    print_times(affected->times);
    putchar('\n');
    return 0;
}

static const char *conclusion(uint32_t outcome, bool has_repaired) {
    if (outcome == FSCK_CLEAN) return "clean";
    if (outcome == FSCK_REPAIRED) return "repaired";
    return has_repaired ? "still damaged"
                        : "damaged; unmount it and add --repair, with --from if there is a replica";
}

/* ---- For programs ---- */

static json_t *time_as_json(int64_t ns) {
    return ns == 0 || ns == VARVE_FOREVER ? json_null() : output_json_time(ns);
}

/* Frees `object` if it fails. */
static json_t *with_times(json_t *object, const Wire__Times *times) {
    const struct output_field fields[] = {
        {"from", time_as_json(times->from)},
        {"until", time_as_json(times->until)},
        {"present", json_boolean(times->until == VARVE_FOREVER)},
    };
    if (json_object_update_new(object, output_json_object(fields, VV_COUNT(fields))) == 0) {
        return object;
    }
    json_decref(object);
    return NULL;
}

static int keep_finding(json_t *findings, const Wire__Finding *finding, vv_error *err) {
    const struct output_field fields[] = {
        {"kind", json_string(finding->kind)},
        {"state", json_string(finding->state)},
        {"message", output_json_path(finding->message)},
        {"file", finding->file ? output_json_path(finding->file) : json_null()},
        {"table", finding->table ? output_json_path(finding->table) : json_null()},
        {"branch", finding->branch ? output_json_path(finding->branch) : json_null()},
        {"inode", finding->inode ? output_json_number(finding->inode) : json_null()},
        {"paths", json_array()},
    };
    json_t *const object = with_times(output_json_object(fields, VV_COUNT(fields)), finding->times);
    return json_array_append_new(findings, object) < 0 ? vv_fail_memory(err) : 0;
}

static int keep_affected(json_t *findings, const Wire__Affected *affected, vv_error *err) {
    json_t *const finding = json_array_get(findings, json_array_size(findings) - 1);
    const struct output_field path = {"path", output_json_path(affected->path)};
    json_t *const object = with_times(output_json_object(&path, 1), affected->times);
    return json_array_append_new(json_object_get(finding, "paths"), object) < 0
               ? vv_fail_memory(err)
               : 0;
}

static int print_json(const char *store, const struct report *report, vv_error *err) {
    const bool is_damaged = report->outcome == FSCK_DAMAGED;
    const struct output_field fields[] = {
        {"store", output_json_path(store)},
        {"outcome", json_string(is_damaged ? "damaged" : conclusion(report->outcome, false))},
        {"findings", json_incref(report->findings)},
    };
    return output_json(output_json_object(fields, VV_COUNT(fields)), err);
}

/* ---- The command ---- */

static bool is_loss(const Wire__Finding *finding) {
    static const enum fsck_kind losses[] = {FSCK_LOST_CELLS, FSCK_LOST_BLOB, FSCK_LOST_COMMITS};
    for (size_t i = 0; i < VV_COUNT(losses); i++) {
        if (strcmp(finding->kind, fsck_kind_name(losses[i])) == 0) return true;
    }
    return false;
}

static int take_step(void *context, const Wire__Reply *reply, vv_error *err) {
    struct report *const report = context;
    const Wire__Checked *const step = reply->checked;
    json_t *const kept = report->findings;
    if (step->finding) {
        report->has_losses |= is_loss(step->finding);
        return kept ? keep_finding(kept, step->finding, err) : print_finding(step->finding, err);
    }
    if (step->affected) {
        return kept ? keep_affected(kept, step->affected, err)
                    : print_affected(step->affected, err);
    }
    report->outcome = step->outcome;
    return 0;
}

static int find_replica(const char *path, const struct target *target, bool is_repair,
                        struct target *out, vv_error *err) {
    if (!is_repair) return vv_fail(err, -EINVAL, "--from is only for --repair");
    if (target_find(path, out, err) < 0) return vv_error_code(err);
    if (strcmp(out->store, target->store) == 0) {
        return vv_fail(err, -EINVAL, "%s is the store itself; name a replica of it", path);
    }
    if (!out->is_cluster && !store_is_at(out->store)) {
        return vv_fail(err, -ENOENT, "%s is not a replica; check that its disk is mounted", path);
    }
    /* A store that has lost its keys would not ask for the passphrase. */
    vv_slice secret;
    return store_is_encrypted(target->store) ? 0 : secret_for_store(out->store, &secret, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    Wire__Check check = WIRE__CHECK__INIT;
    check.repair = arguments_find(arguments, &repair_flag) != NULL;
    const char *const from = arguments_value(arguments, &from_flag);
    struct target target;
    struct target replica;
    if (target_find_around(arguments->operands[0], &target, err) < 0 ||
        (from && find_replica(from, &target, check.repair, &replica, err) < 0)) {
        return vv_error_code(err);
    }
    if (from) check.replica = replica.store;
    const Wire__Request *const request = WIRE_REQUEST(CHECK, .check = &check);

    struct report report = {.outcome = COULD_NOT_CHECK};
    if (arguments_find(arguments, &json_flag) && !(report.findings = json_array())) {
        return vv_fail_memory(err);
    }
    const struct listener listener = {check.repair ? "repairing" : "checking",
                                      WIRE__REPLY__KIND_CHECKED, take_step, &report};
    int rc = client_stream(&target, request, &listener, err);
    /* Otherwise a user could take the last line to mean that nothing was lost. */
    if (rc == 0 && !report.findings && report.has_losses && report.outcome != FSCK_DAMAGED) {
        puts("the data that is listed above as lost has not come back");
    }
    if (rc == 0)
        rc = report.findings ? print_json(target.store, &report, err)
                             : output_text(target.store, err);
    if (rc == 0 && !report.findings) printf(" is %s\n", conclusion(report.outcome, check.repair));
    json_decref(report.findings);
    return rc < 0 ? rc : (int)report.outcome;
}

const struct command fsck_command = {
    .name = "fsck",
    .operands = {"STORE"},
    .flags = {&repair_flag, &from_flag, &json_flag},
    .summary = "check a store, and repair it if asked to",
    .details = "Checks every stored byte, and the filesystem now and in the retained past, and\n"
               "names the paths and times that damage affects. It writes nothing without\n"
               "--repair, and can check a store that is mounted.\n\n"
               "Exit status: 0 clean, 1 repaired, 4 damage is left, 8 could not check.",
    .example = "varve fsck ~/work.varve --repair --from /backup/work.varve",
    .failure_status = COULD_NOT_CHECK,
    .run = run,
};
