#include "tests/fuse/posix/users.h"

#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "tests/support/test.h"

void become_root(void) {
    assert_sys(seteuid(0));
    assert_sys(setegid(0));
    assert_sys(setgroups(0, NULL));
}

void become(enum user user) {
    become_root();
    if (user == MEMBER) assert_sys(setgroups(1, &(gid_t){TEAM}));
    assert_sys(setegid(user));
    assert_sys(seteuid(user));
}

int rights_of(enum user user, const char *path) {
    static const int each[] = {R_OK, W_OK, X_OK};
    become(user);
    int rights = 0;
    for (size_t i = 0; i < VV_COUNT(each); i++) {
        if (faccessat(AT_FDCWD, path, each[i], AT_EACCESS) == 0)
            rights |= each[i];
        else
            assert_int_equal(errno, EACCES);
    }
    become_root();
    return rights;
}
