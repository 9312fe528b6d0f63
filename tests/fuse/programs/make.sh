# shellcheck shell=bash
# varve builds itself on the mount, the result runs from there, and make sees nothing to redo.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need cmake make

build() {
    make -C mnt/build --no-print-directory -j "$(($(nproc) * 2))" varve_cli
}

use() {
    copy_sources mnt/varve
    cmake -S mnt/varve -B mnt/build -G 'Unix Makefiles' --log-level=WARNING \
        -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF
    build >output
    touch mnt/varve/tools/main.c
    build >output
    same "$(grep -c Building output)" 1
}

check() {
    build >output
    same "$(grep -E 'Building|Linking' output)" ""
    mnt/build/varve status mnt >output
    grep -q "^mount point *$PWD/mnt$" output
}
