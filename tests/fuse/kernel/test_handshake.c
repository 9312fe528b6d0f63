/* How the session takes the errors of /dev/fuse, which only a rare race brings about. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuse/kernel/handshake.h"
#include "tests/support/test.h"
#include "tests/support/wrap.h"

static int device = -1;
static int device_error;

WRAP(ssize_t, read, int fd, void *buffer, size_t len) {
    if (fd != device) return REAL(read)(fd, buffer, len);
    errno = device_error;
    return -1;
}

static int receive_with_error(int error) {
    char *argv[] = {(char[]){"test"}, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    const struct fuse_lowlevel_ops none = {0};
    struct fuse_session *const session = fuse_session_new(&args, &none, sizeof none, NULL);
    fuse_opt_free_args(&args);
    assert_non_null(session);
    device = open("/dev/null", O_RDWR | O_CLOEXEC);
    device_error = error;
    assert_int_equal(handshake_prepare(session, device, &test_error), 0);
    struct fuse_buf request = {0};
    const int result = fuse_session_receive_buf(session, &request);
    free(request.mem);
    fuse_session_destroy(session);
    device = -1;
    return result;
}

static void test_unmount_that_overtakes_a_request_is_no_failure(void **state) {
    (void)state;
    assert_int_equal(receive_with_error(ENODEV), 0);
    assert_int_equal(receive_with_error(ECONNABORTED), 0);
    assert_int_equal(receive_with_error(EIO), -EIO);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unmount_that_overtakes_a_request_is_no_failure),
    };
    return RUN_TESTS(tests);
}
