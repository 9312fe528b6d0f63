#include "tools/common/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/size.h"
#include "base/thread.h"

enum {
    INTERVAL_MS = 200
};

static void show(struct progress *p) {
    if (!p->is_shown || thread_now_ns() < p->next_ns) return;
    p->next_ns = thread_now_ns() + INTERVAL_MS * VV_NS_PER_MS;
    const uint64_t bytes = p->done.bytes + p->bytes_into_item;
    if (p->total.items == 0) {
        fprintf(stderr, PROGRESS_CLEAR_LINE "%s: %" PRIu64 " %s, %s", p->activity, p->done.items,
                p->noun, size_format(bytes).text);
        return;
    }
    fprintf(stderr, PROGRESS_CLEAR_LINE "%s: %" PRIu64 " of %" PRIu64 " %s, %s of %s", p->activity,
            p->done.items, p->total.items, p->noun, size_format(VV_MIN(bytes, p->total.bytes)).text,
            size_format(p->total.bytes).text);
}

struct progress progress_start(const char *activity, const char *noun, struct amount total) {
    struct progress p = {
        .activity = activity, .noun = noun, .total = total, .is_shown = isatty(STDERR_FILENO)};
    show(&p);
    return p;
}

void progress_set(struct progress *p, uint64_t items, uint64_t bytes) {
    p->done = (struct amount){items, bytes};
    show(p);
}

void progress_within_item(struct progress *p, uint64_t more_bytes) {
    p->bytes_into_item += more_bytes;
    show(p);
}

void progress_finish_item(struct progress *p, uint64_t bytes) {
    p->done.items++;
    p->done.bytes += bytes;
    p->bytes_into_item = 0;
    show(p);
}

void progress_end(const struct progress *p) {
    if (p->is_shown) fputs(PROGRESS_CLEAR_LINE, stderr);
}
