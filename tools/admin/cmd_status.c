/* `varve status`, as text, as JSON, and in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>

#include "base/address.h"
#include "base/size.h"
#include "fs/views/time_text.h"
#include "rpc/framing.h"
#include "rpc/messages.h"
#include "tools/admin/directory_rules_printer.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/lock_text.h"
#include "tools/common/output.h"

static const struct flag prometheus_flag = {"prometheus", 0, NULL,
                                            "print Prometheus's text format"};

/* ---- Figures that follow from the status ---- */

static double ratio(uint64_t dividend, uint64_t divisor) {
    return divisor ? (double)dividend / (double)divisor : 1;
}

/* This ratio and the next are 1 while the store is empty. */
static double metrics_compression(const Wire__Statistics *s) {
    return ratio(s->cell_raw_bytes + s->blob_raw_bytes, s->cell_bytes + s->blob_bytes);
}

/* Blobs that await collection have no references, and would take it below 1. */
static double metrics_deduplication(const Wire__Statistics *s) {
    return ratio(VV_MAX(s->referenced_bytes, s->blob_raw_bytes), s->blob_raw_bytes);
}

static uint64_t metrics_stored_bytes(const Wire__Status *s) {
    return s->live_bytes + s->history_bytes + s->blob_bytes + s->log_bytes;
}

/* What sorted files and packs take on the disk, by who needs it. */
struct shares {
    uint64_t live_bytes;
    uint64_t history_bytes;
    uint64_t garbage_bytes;
    uint64_t live_logical_bytes; /* Both are 0 if they are not known. */
    uint64_t history_logical_bytes;
    bool is_estimate;
};

/* The store may have changed between the two measurements, and the shares must still add up. */
static struct shares metrics_shares(const Wire__Status *s) {
    /* A daemon of 0.1.0 knows only the sizes of its files. */
    const Wire__Space by_files = {.history_bytes = s->history_bytes, .is_estimate = true};
    const Wire__Space *const space = s->space ? s->space : &by_files;
    const uint64_t all = metrics_stored_bytes(s) - s->log_bytes;
    const uint64_t history = VV_MIN(space->history_bytes, all);
    const uint64_t garbage = VV_MIN(space->garbage_bytes, all - history);
    return (struct shares){.live_bytes = all - history - garbage,
                           .history_bytes = history,
                           .garbage_bytes = garbage,
                           .live_logical_bytes = space->live_logical_bytes,
                           .history_logical_bytes = space->history_logical_bytes,
                           .is_estimate = space->is_estimate};
}

/* The policy's max, or 0. */
static uint64_t metrics_max_bytes(const Wire__Status *s) {
    struct varve_retention policy;
    vv_error ignored;
    const int rc = varve_retention_parse(s->policy, &policy, &(int64_t){0}, &ignored);
    return rc == 0 ? policy.max_bytes : 0;
}

static bool metrics_is_over_max(const Wire__Status *s) {
    const uint64_t max = metrics_max_bytes(s);
    return max > 0 && metrics_stored_bytes(s) > max;
}

static uint64_t metrics_requests(const Wire__Latency *latency) {
    uint64_t count = 0;
    for (size_t i = 0; i < latency->n_counts; i++) count += latency->counts[i];
    return count;
}

static uint64_t mean_ns(const Wire__Latency *latency) {
    const uint64_t count = metrics_requests(latency);
    return count ? latency->total_ns / count : 0;
}

/* A bucket's upper bound, or 0 for the last, which has none. */
static uint64_t bound_us(const Wire__Latency *latency, size_t bucket) {
    return bucket + 1 < VV_MIN(latency->n_counts, 64) ? UINT64_C(1) << bucket : 0;
}

/* A time within which this many in a hundred were served, or 0 if that is beyond every bound. */
static uint64_t metrics_percentile_us(const Wire__Latency *latency, unsigned percent) {
    const uint64_t all = metrics_requests(latency);
    size_t bucket = 0;
    for (uint64_t within = 0; bucket < latency->n_counts; bucket++) {
        within += latency->counts[bucket];
        if (100 * within >= percent * all) break;
    }
    return bound_us(latency, bucket);
}

/* ---- Prometheus ---- */

struct metric {
    const char *name;
    const char *help;
    double value;
};

static void print_heading(const char *name, const char *help, const char *type) {
    printf("# HELP varve_%s %s\n# TYPE varve_%s %s\n", name, help, name, type);
}

static void print_metrics(const struct metric *metrics, size_t count, const char *type,
                          const char *label) {
    for (const struct metric *m = metrics; m < metrics + count; m++) {
        print_heading(m->name, m->help, type);
        printf("varve_%s{%s} %.15g\n", m->name, label, m->value);
    }
}

static double seconds(int64_t ns) {
    return (double)ns / VV_NS_PER_S;
}

static void print_gauges(const Wire__Status *s, const char *label) {
    const struct varve_lock lock = wire_to_lock(s->lock);
    const struct shares shares = metrics_shares(s);
    const struct metric gauges[] = {
        {"mounted", "Whether a daemon has the store.", s->daemon != NULL},
        {"encrypted", "Whether the store is encrypted.", s->is_encrypted},
        {"erasing", "Whether a purge has yet to finish.", s->is_erasing},
        {"disk_low", "Whether the disk is nearly full.", s->is_disk_low},
        {"over_max", "Whether the store is larger than its policy's max.", metrics_is_over_max(s)},
        {"max_bytes", "That max, or 0.", (double)metrics_max_bytes(s)},
        {"stored_bytes", "All that counts towards it.", (double)metrics_stored_bytes(s)},
        {"lock_seconds", "The age of the history lock, or 0.", seconds(lock.age_ns)},
        {"lock_weakening", "Whether a shorter lock, or none, is pending.", lock.wait_ns > 0},
        {"last_commit_timestamp_seconds", "The last change.", seconds(s->last_commit)},
        {"oldest_readable_timestamp_seconds", "The start of history.", seconds(s->oldest_readable)},
        {"clock_lead_seconds", "The store's clock less the system's.", seconds(s->clock_lead_ns)},
        {"tables", "Tables.", s->tables},
        {"regions", "Regions.", s->regions},
        {"live_bytes", "What the present takes on disk.", (double)shares.live_bytes},
        {"history_bytes", "What only the past takes on disk.", (double)shares.history_bytes},
        {"garbage_bytes", "What awaits collection.", (double)shares.garbage_bytes},
        {"live_logical_bytes", "The present, before compression and deduplication.",
         (double)shares.live_logical_bytes},
        {"history_logical_bytes", "The past, likewise.", (double)shares.history_logical_bytes},
        {"space_estimated", "Whether some history may be counted as live.", shares.is_estimate},
        {"blob_bytes", "Packs: a part of the live, history and garbage bytes.",
         (double)s->blob_bytes},
        {"log_bytes", "The write-ahead log.", (double)s->log_bytes},
        {"memstore_bytes", "Memory of the memstores.", (double)s->memstore_bytes},
        {"cache_bytes", "Memory of the cache.", (double)s->cache_bytes},
        {"disk_bytes", "The size of the volume.", (double)s->disk_bytes},
        {"disk_free_bytes", "Free space beyond the reserve.", (double)s->disk_free_bytes},
        {"compression_ratio", "Raw bytes over stored ones.", metrics_compression(s->statistics)},
        {"deduplication_ratio", "Bytes of blobs referred to over those kept.",
         metrics_deduplication(s->statistics)},
        {"compaction_backlog_files", "Files due for compaction.",
         (double)s->statistics->backlog_files},
        {"compaction_backlog_bytes", "Their size.", (double)s->statistics->backlog_bytes},
    };
    print_metrics(gauges, VV_COUNT(gauges), "gauge", label);
}

static void print_histogram(const Wire__Latency *latency, const char *label) {
    static const char name[] = "varve_request_duration_seconds";
    uint64_t within = 0;
    for (size_t i = 0; i < latency->n_counts; i++) {
        const int64_t bound_ns = (int64_t)bound_us(latency, i) * VV_NS_PER_US;
        char bound[32] = "+Inf";
        if (bound_ns) snprintf(bound, sizeof bound, "%.15g", seconds(bound_ns));
        within += latency->counts[i];
        printf("%s_bucket{%s,kind=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, label, latency->kind,
               bound, within);
    }
    printf("%s_sum{%s,kind=\"%s\"} %.15g\n", name, label, latency->kind,
           seconds((int64_t)latency->total_ns));
    printf("%s_count{%s,kind=\"%s\"} %" PRIu64 "\n", name, label, latency->kind, within);
}

static void print_activity(const Wire__Status *s, const char *label) {
    const struct metric counters[] = {
        {"cache_hits_total", "Reads that the cache answered.", (double)s->statistics->cache_hits},
        {"cache_misses_total", "Reads that it did not.", (double)s->statistics->cache_misses},
    };
    print_metrics(counters, VV_COUNT(counters), "counter", label);
    print_heading("request_duration_seconds", "Time to serve the kernel's requests.", "histogram");
    for (size_t i = 0; i < s->n_latencies; i++) print_histogram(s->latencies[i], label);
}

/* The path is escaped as in messages, and then again as Prometheus requires. */
static void put_label(struct buf *label, const char *store) {
    char *const shown = output_escape(slice_of_string(store));
    label->failed = !shown;
    buf_put(label, slice_of_string("store=\""));
    for (const char *c = shown; c && *c; c++) {
        if (*c == '\\' || *c == '"') buf_put_u8(label, '\\');
        buf_put_u8(label, (uint8_t)*c);
    }
    buf_put(label, slice_of("\"", sizeof "\""));
    free(shown);
}

static int metrics_print_prometheus(const Wire__Status *status, vv_error *err) {
    struct buf label = {0};
    put_label(&label, status->store);
    const int rc = buf_check(&label, err);
    if (rc == 0) print_gauges(status, (const char *)label.ptr);
    if (rc == 0 && status->daemon) print_activity(status, (const char *)label.ptr);
    buf_free(&label);
    return rc;
}

/* ---- JSON ---- */

static json_t *percentile_as_json(const Wire__Latency *latency, unsigned percent) {
    const uint64_t us = metrics_percentile_us(latency, percent);
    return us ? output_json_number(us * VV_NS_PER_US) : json_null();
}

static json_t *requests_as_json(const Wire__Status *status) {
    json_t *const requests = json_object();
    for (size_t i = 0; i < status->n_latencies; i++) {
        const Wire__Latency *const latency = status->latencies[i];
        const struct output_field fields[] = {
            {"count", output_json_number(metrics_requests(latency))},
            {"mean_ns", output_json_number(mean_ns(latency))},
            {"p50_ns", percentile_as_json(latency, 50)},
            {"p99_ns", percentile_as_json(latency, 99)},
        };
        if (json_object_set_new(requests, latency->kind,
                                output_json_object(fields, VV_COUNT(fields))) < 0) {
            json_decref(requests);
            return NULL;
        }
    }
    return requests;
}

static int print_json(const Wire__Status *status, vv_error *err) {
    const Wire__Daemon *const daemon = status->daemon;
    const Wire__Statistics *const counted = status->statistics;
    const uint64_t max = metrics_max_bytes(status);
    const struct varve_lock lock = wire_to_lock(status->lock);
    const struct shares shares = metrics_shares(status);
    const struct output_field fields[] = {
        {"store", output_json_path(status->store)},
        {"mounted", json_boolean(daemon)},
        {"mount_point", daemon ? output_json_path(daemon->mount_point) : json_null()},
        {"pid", daemon ? output_json_number(daemon->pid) : json_null()},
        {"format", output_json_number(status->format)},
        {"created", output_json_time(status->created)},
        {"last_commit", output_json_time(status->last_commit)},
        {"oldest_readable", output_json_time(status->oldest_readable)},
        {"policy", json_string(status->policy)},
        {"directory_policies", directory_policies_as_json(status->directory_rules)},
        {"ignored", ignored_as_json(status->directory_rules)},
        {"lock_ns", lock.age_ns ? json_integer(lock.age_ns) : json_null()},
        {"next_lock_ns", lock.wait_ns ? json_integer(lock.next_age_ns) : json_null()},
        {"next_lock_wait_ns", lock.wait_ns ? json_integer(lock.wait_ns) : json_null()},
        {"tables", output_json_number(status->tables)},
        {"regions", output_json_number(status->regions)},
        {"live_bytes", output_json_number(shares.live_bytes)},
        {"history_bytes", output_json_number(shares.history_bytes)},
        {"garbage_bytes", output_json_number(shares.garbage_bytes)},
        {"live_logical_bytes", output_json_number(shares.live_logical_bytes)},
        {"history_logical_bytes", output_json_number(shares.history_logical_bytes)},
        {"space_estimated", json_boolean(shares.is_estimate)},
        {"blob_bytes", output_json_number(status->blob_bytes)},
        {"log_bytes", output_json_number(status->log_bytes)},
        {"memstore_bytes", output_json_number(status->memstore_bytes)},
        {"cache_bytes", output_json_number(status->cache_bytes)},
        {"disk_bytes", output_json_number(status->disk_bytes)},
        {"disk_free_bytes", output_json_number(status->disk_free_bytes)},
        {"disk_low", json_boolean(status->is_disk_low)},
        {"erasing", json_boolean(status->is_erasing)},
        {"clock_lead_ns", json_integer(status->clock_lead_ns)},
        {"encrypted", json_boolean(status->is_encrypted)},
        {"stored_bytes", output_json_number(metrics_stored_bytes(status))},
        {"max_bytes", max ? output_json_number(max) : json_null()},
        {"over_max", json_boolean(metrics_is_over_max(status))},
        {"compression_ratio", json_real(metrics_compression(counted))},
        {"deduplication_ratio", json_real(metrics_deduplication(counted))},
        {"backlog_files", output_json_number(counted->backlog_files)},
        {"backlog_bytes", output_json_number(counted->backlog_bytes)},
        {"cache_hits", daemon ? output_json_number(counted->cache_hits) : json_null()},
        {"cache_misses", daemon ? output_json_number(counted->cache_misses) : json_null()},
        {"requests", requests_as_json(status)},
    };
    return output_json(output_json_object(fields, VV_COUNT(fields)), err);
}

/* ---- Text ---- */

static void print_warnings(const Wire__Status *status) {
    const struct varve_lock lock = wire_to_lock(status->lock);
    if (lock.wait_ns > 0 && lock.wait_ns != VARVE_FOREVER) {
        printf("warning      the history lock %s; to keep it, set the policy above again\n",
               lock_describe_weakening(&lock).text);
    }
    if (status->is_disk_low) {
        puts("warning      the disk is nearly full; see 'varve du', 'varve retain' and 'varve gc'");
    }
    if (metrics_is_over_max(status)) {
        printf("warning      the store is over its max of %s, which never takes the present, "
               "snapshots or recent history; see 'varve du'\n",
               size_format(metrics_max_bytes(status)).text);
    }
    if (status->is_erasing) {
        puts(
            "warning      a purge has not finished, so the store's files may still hold its bytes");
    }
    if (status->clock_lead_ns >= VV_NS_PER_S) {
        printf("warning      the store's clock is %" PRId64
               " s ahead of the system's; if that one is right, see 'varve clock rewind'\n",
               status->clock_lead_ns / VV_NS_PER_S);
    }
}

static void print_time(const char *label, int64_t ns) {
    char text[TIME_TEXT_SIZE];
    time_format(ns, text);
    printf("%s%s\n", label, text);
}

static void print_percentile(const Wire__Latency *latency, unsigned percent) {
    const uint64_t us = metrics_percentile_us(latency, percent);
    if (us) {
        printf(" %9" PRIu64 " us", us);
    } else {
        printf(" %12s", "longer");
    }
}

static void print_requests(const Wire__Status *status) {
    printf("\n%-8s %12s %12s %12s %12s\n", "REQUEST", "COUNT", "MEAN", "50% WITHIN", "99% WITHIN");
    for (size_t i = 0; i < status->n_latencies; i++) {
        const Wire__Latency *const latency = status->latencies[i];
        printf("%-8s %12" PRIu64 " %9" PRIu64 " us", latency->kind, metrics_requests(latency),
               mean_ns(latency) / VV_NS_PER_US);
        print_percentile(latency, 50);
        print_percentile(latency, 99);
        putchar('\n');
    }
}

static void print_share(const char *label, const char *bound, uint64_t bytes, uint64_t logical) {
    printf("%-12s %s%s", label, bound, size_format(bytes).text);
    if (logical > 0) printf(" on disk, %s logical", size_format(logical).text);
    putchar('\n');
}

static void print_shares(const Wire__Status *status) {
    const struct shares s = metrics_shares(status);
    const char *const at_least = s.is_estimate ? "at least " : "";
    print_share("live", s.is_estimate ? "at most " : "", s.live_bytes, s.live_logical_bytes);
    print_share("history", at_least, s.history_bytes, s.history_logical_bytes);
    print_share("garbage", at_least, s.garbage_bytes, 0);
}

static void print_statistics(const Wire__Status *status) {
    const Wire__Statistics *const counted = status->statistics;
    printf("stored       %s\n", size_format(metrics_stored_bytes(status)).text);
    printf("compression  %.2f to 1\n", metrics_compression(counted));
    printf("dedup        %.2f to 1\n", metrics_deduplication(counted));
    printf("backlog      %s in %" PRIu64 " files to compact\n",
           size_format(counted->backlog_bytes).text, counted->backlog_files);
    if (!status->daemon) return;
    printf("cache hits   %" PRIu64 " of %" PRIu64 "\n", counted->cache_hits,
           counted->cache_hits + counted->cache_misses);
}

static int print_text(const Wire__Status *status, vv_error *err) {
    const Wire__Daemon *const daemon = status->daemon;
    const char *const none = address_is_cluster(status->store) ? "not mounted here" : "not mounted";
    if (output_line("store        ", status->store, err) < 0 ||
        output_line("mount point  ", daemon ? daemon->mount_point : none, err) < 0) {
        return vv_error_code(err);
    }
    if (daemon) printf("pid          %u\n", daemon->pid);
    printf("format       %u%s\n", status->format, status->is_encrypted ? ", encrypted" : "");
    print_time("created      ", status->created);
    print_time("oldest time  ", status->oldest_readable);
    print_time("last commit  ", status->last_commit);
    printf("policy       %s\n", status->policy);
    if (directory_rules_print(status->directory_rules, err) < 0) return vv_error_code(err);
    printf("tables       %u\n", status->tables);
    printf("regions      %u\n", status->regions);
    print_shares(status);
    printf("log          %s\n", size_format(status->log_bytes).text);
    print_statistics(status);
    printf("memstores    %s\n", size_format(status->memstore_bytes).text);
    printf("cache        %s\n", size_format(status->cache_bytes).text);
    printf("disk         %s free of %s\n", size_format(status->disk_free_bytes).text,
           size_format(status->disk_bytes).text);
    print_warnings(status);
    if (status->n_latencies > 0) print_requests(status);
    return 0;
}

/* ---- The command ---- */

static int run(const struct arguments *arguments, vv_error *err) {
    int (*print)(const Wire__Status *, vv_error *) = print_text;
    if (arguments_find(arguments, &json_flag)) print = print_json;
    if (arguments_find(arguments, &prometheus_flag)) {
        if (print == print_json) return vv_fail(err, -EINVAL, "choose --json or --prometheus");
        print = metrics_print_prometheus;
    }
    const Wire__Request *const request = WIRE_REQUEST(STATUS, .status = wire_empty());
    struct answer answer = {0};
    int rc =
        client_ask_one(arguments->operands[0], request, WIRE__REPLY__KIND_STATUS, &answer, err);
    if (rc == 0) rc = print(answer.replies.at[0]->status, err);
    answer_free(&answer);
    return rc;
}

const struct command status_command = {
    .name = "status",
    .operands = {"TARGET"},
    .flags = {&json_flag, &prometheus_flag},
    .summary = "show a store's daemon, size and age",
    .details =
        "Shows where a store is mounted and by which process, how far back it goes, and what\n"
        "takes up its space; if it is mounted, also cache hits and how long requests take.\n"
        "TARGET is the store or its mount point.",
    .example = "varve status ~/work --json",
    .run = run,
};
