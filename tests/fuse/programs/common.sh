# shellcheck shell=bash
# What each program's script starts with. A script defines two functions, which test_program calls
# in a scratch folder that has the mount at mnt: `use` once, and `check` before and after a remount.
# $VARVE is the built command.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

export HOME=$PWD # Nobody's settings apply.

need() {
    hash "$@" || exit 77
}

same() {
    [[ $1 == "$2" ]] && return
    echo "got '$1', wanted '$2'" >&2
    return 1
}

tree() {
    "$SOURCE_DIR/tests/fuse/programs/tree" "$@"
}

copy_sources() {
    mkdir "$1"
    (cd "$SOURCE_DIR" && cp -r CMakeLists.txt cmake include base wal region table rpc cluster lib fs fuse tools packaging \
        "$OLDPWD/$1")
}
