# shellcheck shell=bash
# tar and cp -a carry everything onto the mount, within it, and off it again.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need tar setfacl setfattr

tar_copy() {
    local options=(--acls --xattrs '--xattrs-include=*' --numeric-owner --warning=no-timestamp)
    mkdir "$2"
    tar -C "$1" -c --format=posix --sparse "${options[@]}" . | tar -C "$2" -x "${options[@]}"
}

use() {
    tree make original
    cp -a original mnt/copied
    cp -a mnt/copied mnt/copied-again
    # tar gives files the default ACL of a directory that had it only later, on any filesystem.
    tar_copy original untarred
    tar_copy original mnt/untarred
}

check() {
    tree compare original mnt/copied
    tree compare original mnt/copied-again
    tree compare untarred mnt/untarred

    cp -a mnt/copied back
    tree compare original back
    tar_copy mnt/copied back-by-tar
    tree compare untarred back-by-tar
    rm -rf back back-by-tar
}
