# shellcheck shell=bash
# fsck.varve speaks as fsck(8) expects.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need fsck
PATH=$PWD/prefix/sbin:$PWD/prefix/bin:$PATH

status_of() {
    "$@" >&2 && echo 0 || echo $?
}

use() {
    cmake --install "$BUILD_DIR" --prefix "$PWD/prefix" >/dev/null
    varve init other
    varve table create other t f
    varve table put other t row f:q value
    varve gc other
    varve copy other replica
    same "$(status_of fsck.varve other)" 0

    local files=(other/*.region)
    truncate -s 10 "${files[0]}"
    same "$(status_of fsck.varve -a other)" 0
    same "$(status_of fsck.varve -pf other)" 4
    same "$(status_of fsck.varve -n -C0 other)" 4
    same "$(status_of fsck.varve -ny other)" 16
    same "$(status_of fsck -T -t fuse.varve "$PWD/other")" 4
    same "$(status_of fsck.varve -y other --from replica)" 1
    same "$(varve table get other t row f:q --raw)" value
}

check() {
    same "$(status_of fsck -T -t varve "$PWD/other")" 0
    fsck.varve --json store | grep '"outcome": *"clean"'
    same "$(status_of fsck.varve -y store)" 8 # It is mounted.
    same "$(status_of fsck.varve missing)" 8
    same "$(status_of fsck.varve -a missing)" 8
    same "$(status_of fsck.varve -a prefix)" 8
    same "$(status_of fsck.varve -x store)" 16
    same "$(status_of fsck.varve)" 16
}
