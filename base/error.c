#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

static void append_cause(vv_error *err, const char *cause) {
    const size_t used = strlen(err->msg);
    (void)snprintf(err->msg + used, sizeof err->msg - used, ": %s", cause);
}

/* What makes a message too long is a path, and the remedy comes after that. */
static void cut_middle(vv_error *err, const char *whole) {
    const size_t kept = sizeof err->msg / 2;
    (void)snprintf(err->msg + kept, sizeof err->msg - kept, "...%s",
                   whole + strlen(whole) - (kept - sizeof "..."));
}

void vv_error_set(vv_error *err, int code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int len = vsnprintf(err->msg, sizeof err->msg, format, args);
    va_end(args);
    char *whole = NULL;
    va_start(args, format);
    if (len >= (int)sizeof err->msg && vasprintf(&whole, format, args) >= (int)sizeof err->msg) {
        cut_middle(err, whole);
        free(whole);
    }
    va_end(args);
    err->code = code;
}

void vv_error_set_errno(vv_error *err, const char *format, ...) {
    const int number = errno ? errno : EIO;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->msg, sizeof err->msg, format, args);
    va_end(args);
    char text[128];
    append_cause(err, strerror_r(number, text, sizeof text));
    err->code = -number;
}

void vv_error_prefix(vv_error *err, const char *format, ...) {
    const vv_error cause = *err;
    /* The cause matters more than a long context, so the context is what gets cut. */
    const size_t needed = strlen(cause.msg) + sizeof ": ";
    if (needed >= sizeof err->msg) return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->msg, sizeof err->msg - needed + 1, format, args);
    va_end(args);
    append_cause(err, cause.msg);
}

void vv_assert_failed(const char *claim, const char *file, int line) {
    vv_log(VV_LOG_ERROR, "bug at %s:%d: expected %s", file, line, claim);
    abort();
}
