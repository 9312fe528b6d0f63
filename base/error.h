/* The one way to fail: return a negative errno and fill the caller's vv_error. */
#pragma once

#include <errno.h>

#include "varve.h"

typedef struct varve_error vv_error;

#define VV_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

void vv_error_set(vv_error *err, int code, const char *format, ...) VV_PRINTF(3, 4);
void vv_error_set_errno(vv_error *err, const char *format, ...) VV_PRINTF(2, 3);
void vv_error_prefix(vv_error *err, const char *format, ...) VV_PRINTF(2, 3);
_Noreturn void vv_assert_failed(const char *claim, const char *file, int line);

/* Stays on in release builds: stopping costs less than storing nonsense. */
#define VV_ASSERT(claim) ((claim) ? (void)0 : vv_assert_failed(#claim, __FILE__, __LINE__))

/* Inline, and behind macros, so that compilers and analyzers see that a failure is negative. */
static inline int vv_error_code(const vv_error *err) {
    VV_ASSERT(err->code < 0);
    return err->code;
}

/* Starts a message, and returns `code`. */
#define vv_fail(err, code, ...) (vv_error_set(err, code, __VA_ARGS__), vv_error_code(err))
/* The same for a failed system call: takes the code from errno and appends its text. */
#define vv_fail_errno(err, ...) (vv_error_set_errno(err, __VA_ARGS__), vv_error_code(err))
#define vv_fail_memory(err) vv_fail(err, -ENOMEM, "out of memory")
/* Puts "context: " before the message, and returns its code. */
#define vv_wrap(err, ...) (vv_error_prefix(err, __VA_ARGS__), vv_error_code(err))

/* Reports an earlier failure again. */
static inline int vv_fail_as(vv_error *err, const vv_error *earlier) {
    *err = *earlier;
    return vv_error_code(err);
}
