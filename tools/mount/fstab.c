#include "tools/mount/fstab.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "tools/common/secret.h"

static void print_escaped(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        printf(*c > ' ' && *c <= '~' && *c != '\\' ? "%c" : "\\%03o", *c);
    }
}

void fstab_print_line(const char *store, const char *dir, const char *options) {
    print_escaped(store);
    putchar(' ');
    print_escaped(dir);
    fputs(" " MOUNT_TYPE " ", stdout);
    print_escaped(options);
    char key_file[PATH_MAX]; /* However it was named, a boot needs it in full. The last counts. */
    if (secret_file() && realpath(secret_file(), key_file)) {
        fputs(",key_file=", stdout);
        print_escaped(key_file);
    }
    /* Otherwise the daemon would be root's, and the mount closed to this user. */
    const struct passwd *const user = geteuid() == 0 ? NULL : getpwuid(geteuid());
    if (user) {
        fputs(",setuid=", stdout);
        print_escaped(user->pw_name);
    }
    puts(",nofail 0 0");
}
