/* What every test includes: cmocka, and assertions that know the project's errors. Assert from the
 * main thread only. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/slice.h"

/* Returns main's exit status. VARVE_TEST, a pattern with * and ?, selects tests by name. */
#define RUN_TESTS(tests) test_run_all(tests, VV_COUNT(tests))

#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)

/* Skips the running test and says why; with CI=true, fails it. Not for use in a setup function. */
_Noreturn void test_cannot_run(const char *reason);

/* An error for the call under test to fill: assert_ok(varve_sync(db, &test_error)). */
extern vv_error test_error;

/* These three print `test_error` when they fail. assert_ok yields the call's result. */
#define assert_ok(call) test_check_ok(call, #call, __FILE__, __LINE__)
#define assert_fails(call, code) assert_fails_saying(call, code, "")
#define assert_fails_saying(call, code, words)                                                     \
    test_check_failure(call, code, words, #call, __FILE__, __LINE__)

/* For system calls, which return -1 and set errno. assert_sys yields the call's result. */
#define assert_sys(call) test_check_sys(call, #call, __FILE__, __LINE__)
#define assert_errno(call, number) test_check_errno(call, number, #call, __FILE__, __LINE__)

#define assert_slice_equal(got, wanted) test_check_slice(got, wanted, __FILE__, __LINE__)
#define assert_contains(text, words) test_check_contains(text, words, __FILE__, __LINE__)

/* cmocka's own do not tell compilers and analyzers that a failure ends the test. */
#undef assert_true
#undef assert_non_null
#define assert_true(claim) ((claim) ? (void)0 : test_fail("%s is false", #claim))
#define assert_non_null(pointer) ((pointer) ? (void)0 : test_fail("%s is NULL", #pointer))

/* The number in an environment variable, such as VARVE_ROUNDS, or `usual` if that is not set. */
uint64_t test_setting(const char *variable, uint64_t usual);

/* For tests that inject faults or cut the power, which the store would log. */
void test_silence_log(void);

/* Zeroed memory, for free(). Never NULL. */
void *test_alloc(size_t size);

/* The rest is for the macros above. */

int test_run_all(const struct CMUnitTest *tests, size_t count);
_Noreturn void test_fail_at(const char *file, int line, const char *format, ...) VV_PRINTF(3, 4);
void test_check_failure(int result, int code, const char *words, const char *call, const char *file,
                        int line);
void test_check_errno(long result, int number, const char *call, const char *file, int line);
void test_check_slice(vv_slice got, vv_slice wanted, const char *file, int line);
void test_check_contains(const char *text, const char *words, const char *file, int line);

static inline int test_check_ok(int result, const char *call, const char *file, int line) {
    if (result < 0) test_fail_at(file, line, "%s: %s (%d)", call, test_error.msg, result);
    return result;
}

static inline int test_check_sys(long result, const char *call, const char *file, int line) {
    if (result < 0) test_fail_at(file, line, "%s: %s", call, strerror(errno));
    return (int)result;
}
