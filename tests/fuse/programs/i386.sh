# shellcheck shell=bash
# A 32-bit program without large-file support, on glibc's own readdir, lstat and statfs.
# shellcheck source=tests/fuse/programs/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# It declares what it calls, so that it needs none of the headers and start files of gcc-multilib.
build_lister() {
    gcc -m32 -w -fno-pie -no-pie -nostdlib -o lister -x c - -x none /usr/lib32/libc.so.6 <<'END'
struct dirent { unsigned ino; int off; short reclen; char type, name[256]; } *entry, *readdir();
void *dir, *opendir();
int *__errno_location(), result[64];
__attribute__((force_align_arg_pointer)) void _start(void) {
    if (statfs(".", result) || !(dir = opendir("."))) perror("."), exit(1);
    while (*__errno_location() = 0, entry = readdir(dir)) {
        if (strcmp(entry->name, "..") && lstat(entry->name, result)) perror(entry->name), exit(1);
        puts(entry->name);
        seekdir(dir, telldir(dir));
    }
    if (*__errno_location()) perror("readdir"), exit(1);
    exit(0);
}
END
}

use() {
    need gcc
    [[ -e /usr/lib32/libc.so.6 ]] || exit 77
    build_lister
    mkdir -p mnt/dir/sub
    touch mnt/dir/{a,b,c}
    ln -s a mnt/dir/link
}

check() {
    same "$(cd mnt/dir && ../../lister | LC_ALL=C sort | xargs)" ". .. a b c link sub"
}
