#include "tests/support/test.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>

#include "base/log.h"
#include "base/text.h"

enum {
    EXIT_SKIPPED = 77, /* SKIP_RETURN_CODE in tests/CMakeLists.txt. */
    SHOWN_BYTES = 200,
};

vv_error test_error;

static bool any_skipped;

/* A mount that another namespace has copied outlasts its unmounting. So each test program keeps its
 * mounts in a namespace of its own, where the containers of other tests cannot pick them up. A user
 * who may not make one cannot run those tests either. */
static bool enter_own_mounts(void) {
    if (unshare(CLONE_NEWNS) < 0) return errno == EPERM;
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

int test_run_all(const struct CMUnitTest *tests, size_t count) {
    if (!enter_own_mounts()) {
        perror("make a mount namespace");
        return EXIT_FAILURE;
    }
    const char *const pattern = getenv("VARVE_TEST");
    if (pattern) cmocka_set_test_filter(pattern);
    /* Retention's days end at local midnight, and tests know when that is. */
    if (setenv("TZ", "UTC0", 1) < 0) return EXIT_FAILURE;
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* Or a crash would take the seed with it. */
    if (_cmocka_run_group_tests("tests", tests, count, NULL, NULL) != 0) return EXIT_FAILURE;
    return any_skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}

void test_fail_at(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vfprintf(stderr, format, args);
    va_end(args);
    (void)fputc('\n', stderr);
    _fail(file, line);
    abort();
}

void test_cannot_run(const char *reason) {
    const char *const ci = getenv("CI");
    if (ci && strcmp(ci, "true") == 0) test_fail("this test must run in CI, but %s", reason);
    (void)fprintf(stderr, "*** NOT TESTED: %s ***\n", reason);
    any_skipped = true;
    skip();
    abort();
}

uint64_t test_setting(const char *variable, uint64_t usual) {
    const char *const text = getenv(variable);
    if (!text) return usual;
    char *end = NULL;
    const uint64_t number = strtoull(text, &end, 0);
    if (end == text || *end) test_fail("%s is not a number: \"%s\"", variable, text);
    return number;
}

static void ignore_line(enum vv_log_level level, const char *line) {
    (void)level, (void)line;
}

void test_silence_log(void) {
    vv_log_to(ignore_line);
}

void *test_alloc(size_t size) {
    void *const memory = calloc(1, VV_MAX(size, 1));
    VV_ASSERT(memory);
    return memory;
}

void test_check_failure(int result, int code, const char *words, const char *call, const char *file,
                        int line) {
    if (result >= 0) test_fail_at(file, line, "%s succeeded; wanted: %s", call, strerror(-code));
    if (result != code || test_error.code != code)
        test_fail_at(file, line, "%s: %s (returned %d, filled in %d); wanted %d: %s", call,
                     test_error.msg, result, test_error.code, code, strerror(-code));
    test_check_contains(test_error.msg, words, file, line);
    test_error = (vv_error){0}; /* The next failure has to fill it again. */
}

void test_check_errno(long result, int number, const char *call, const char *file, int line) {
    const int got = result < 0 ? errno : 0;
    if (got != number)
        test_fail_at(file, line, "%s: %s; wanted: %s", call, strerror(got), strerror(number));
}

void test_check_slice(vv_slice got, vv_slice wanted, const char *file, int line) {
    if (slice_equal(got, wanted)) return;
    size_t same = 0;
    while (same < got.len && same < wanted.len && got.ptr[same] == wanted.ptr[same]) same++;
    const size_t from = same < SHOWN_BYTES / 8 ? 0 : same;
    char shown[2][SHOWN_BYTES];
    text_escape(slice_from(got, from), shown[0], SHOWN_BYTES);
    text_escape(slice_from(wanted, from), shown[1], SHOWN_BYTES);
    test_fail_at(file, line, "got %zu bytes, wanted %zu; from byte %zu: \"%s\" against \"%s\"",
                 got.len, wanted.len, from, shown[0], shown[1]);
}

void test_check_contains(const char *text, const char *words, const char *file, int line) {
    if (!strstr(text, words)) test_fail_at(file, line, "\"%s\" lacks \"%s\"", text, words);
}
