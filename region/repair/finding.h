/* How a check or a repair reports what it finds. */
#pragma once

#include "region/catalog/loss_records.h"

struct finding {
    const char *file;        /* In the store. */
    const char *message;     /* What is wrong with it; from a repair, also what was done. */
    const struct loss *loss; /* NULL if it costs no data. */
};

/* A non-zero result, which must be an error, ends the work and is returned. */
typedef int finding_visitor(void *context, const struct finding *finding, vv_error *err);

struct reporter {
    finding_visitor *visit;
    void *context;
};

static inline int report(const struct reporter *to, const char *file, const char *message,
                         const struct loss *loss, vv_error *err) {
    return to->visit(to->context, &(struct finding){file, message, loss}, err);
}

/* Once the root is known to be in our format, another format's number can only be damage. */
static inline bool is_damage(int status) {
    return status == -EBADMSG || status == -EPROTONOSUPPORT;
}

/* A check reports a file that the disk cannot read, and goes on. A repair stops, since the next
 * attempt may well succeed. */
static inline bool is_bad_file(int status) {
    return is_damage(status) || status == -EIO;
}
