# shellcheck shell=bash
# git clones, switches branches, packs, and finds nothing amiss.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need git

export GIT_CONFIG_NOSYSTEM=1

commit() {
    git -C "$1" add --all
    git -C "$1" -c user.name=test -c user.email=test@localhost commit --quiet --message "$2"
}

use() {
    copy_sources origin
    git -C origin init --quiet --initial-branch=main
    commit origin "all the sources"
    git -C origin branch first
    git -C origin mv region moved
    sed -i 's/err/failure/g' origin/fuse/*/*.c
    ln -s moved origin/region
    chmod +x origin/CMakeLists.txt
    commit origin "a directory becomes a link"

    git clone --quiet --no-local origin mnt/clone
    git -C mnt/clone checkout --quiet first
    git -C mnt/clone checkout --quiet -b work
    head -c 1000000 /dev/urandom | tee noise >mnt/clone/noise
    commit mnt/clone "made on the mount"
    git -C mnt/clone checkout --quiet main
    git -C mnt/clone gc --quiet --aggressive --prune=now
    git clone --quiet mnt/clone mnt/linked # Shares the packs by hard links.
}

check() {
    for clone in mnt/clone mnt/linked; do
        git -C $clone fsck --full --strict --no-progress
        git -C $clone diff-files --quiet # Trusts the index: no inode number or time has moved.
        diff -r --no-dereference --exclude=.git origin $clone
    done
    git -C mnt/clone show work:noise | cmp noise
}
