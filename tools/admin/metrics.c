#include "tools/admin/metrics.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/common/output.h"

static double ratio(uint64_t dividend, uint64_t divisor) {
    return divisor ? (double)dividend / (double)divisor : 1;
}

double metrics_compression(const Wire__Statistics *s) {
    return ratio(s->cell_raw_bytes + s->blob_raw_bytes, s->cell_bytes + s->blob_bytes);
}

/* Blobs that await collection have no references, and would take it below 1. */
double metrics_deduplication(const Wire__Statistics *s) {
    return ratio(VV_MAX(s->referenced_bytes, s->blob_raw_bytes), s->blob_raw_bytes);
}

uint64_t metrics_stored_bytes(const Wire__Status *s) {
    return s->live_bytes + s->history_bytes + s->blob_bytes + s->log_bytes;
}

uint64_t metrics_max_bytes(const Wire__Status *s) {
    struct varve_policy policy;
    vv_error ignored;
    return varve_policy_parse(s->policy, &policy, &ignored) == 0 ? policy.max_bytes : 0;
}

bool metrics_is_over_max(const Wire__Status *s) {
    const uint64_t max = metrics_max_bytes(s);
    return max > 0 && metrics_stored_bytes(s) > max;
}

uint64_t metrics_requests(const Wire__Latency *latency) {
    uint64_t count = 0;
    for (size_t i = 0; i < latency->n_counts; i++) count += latency->counts[i];
    return count;
}

/* 0 for the last bucket. */
static uint64_t bound_us(const Wire__Latency *latency, size_t bucket) {
    return bucket + 1 < VV_MIN(latency->n_counts, 64) ? UINT64_C(1) << bucket : 0;
}

uint64_t metrics_percentile_us(const Wire__Latency *latency, unsigned percent) {
    const uint64_t all = metrics_requests(latency);
    size_t bucket = 0;
    for (uint64_t within = 0; bucket < latency->n_counts; bucket++) {
        within += latency->counts[bucket];
        if (100 * within >= percent * all) break;
    }
    return bound_us(latency, bucket);
}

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
    const struct metric gauges[] = {
        {"mounted", "Whether a daemon has the store.", s->daemon != NULL},
        {"encrypted", "Whether the store is encrypted.", s->is_encrypted},
        {"erasing", "Whether a purge has yet to finish.", s->is_erasing},
        {"disk_low", "Whether the disk is nearly full.", s->is_disk_low},
        {"over_max", "Whether the store is larger than its policy's max.", metrics_is_over_max(s)},
        {"max_bytes", "That max, or 0.", (double)metrics_max_bytes(s)},
        {"stored_bytes", "All that counts towards it.", (double)metrics_stored_bytes(s)},
        {"last_commit_timestamp_seconds", "The last change.", seconds(s->last_commit)},
        {"oldest_readable_timestamp_seconds", "The start of history.", seconds(s->oldest_readable)},
        {"clock_lead_seconds", "The store's clock less the system's.", seconds(s->clock_lead_ns)},
        {"tables", "Tables.", s->tables},
        {"regions", "Regions.", s->regions},
        {"live_bytes", "Sorted files of the present.", (double)s->live_bytes},
        {"history_bytes", "Sorted files of the past.", (double)s->history_bytes},
        {"blob_bytes", "Packs.", (double)s->blob_bytes},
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

/* The path as messages show it, and then as the format quotes that. */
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

int metrics_print_prometheus(const Wire__Status *status, vv_error *err) {
    struct buf label = {0};
    put_label(&label, status->store);
    const int rc = buf_check(&label, err);
    if (rc == 0) print_gauges(status, (const char *)label.ptr);
    if (rc == 0 && status->daemon) print_activity(status, (const char *)label.ptr);
    buf_free(&label);
    return rc;
}
