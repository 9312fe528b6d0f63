# shellcheck shell=bash
# overlayfs with its upper and work directories on the mount, as a container has them.
# shellcheck source=tests/fuse/programs/common.sh
source "${BASH_SOURCE[0]%/*}/common.sh"

# Runs a function in the overlay.
inside() {
    mount -t overlay overlay merged \
        -o lowerdir=lower,upperdir=mnt/upper,workdir=mnt/work,redirect_dir=on,index=on
    # overlayfs turns off what the upper layer cannot carry, and mounts all the same.
    findmnt -no OPTIONS merged | tr , '\n' | grep -cx 'rw\|redirect_dir=on\|index=on' >features
    (cd merged && "$1")
    umount merged
    same "$(<features)" 3
}

show() {
    grep -r '' . | LC_ALL=C sort | xargs
}

as_image() {
    same "$(show)" "./deleted:0 ./dir/a:0 ./edited:0 ./emptied/a:0 ./renamed:0 ./tree/a:0"
}

change() {
    echo 1 >>edited
    rm deleted
    mv renamed moved
    python3 -c 'import os; os.rename("dir", "dir2")' # mv would copy it if this failed.
    rm -r emptied tree
    mkdir emptied
    echo 1 >emptied/b
}

as_changed() {
    same "$(show)" "./dir2/a:0 ./edited:0 ./edited:1 ./emptied/b:1 ./moved:0"
}

wreck() {
    mv moved renamed
    rm -r dir2 edited emptied
}

use() {
    need findmnt getfattr python3
    mkdir -p lower/{dir,emptied,tree} merged mnt/{upper,work}
    echo 0 | tee lower/{deleted,edited,renamed} lower/{dir,emptied,tree}/a >/dev/null
    inside as_image
    inside change
    same "$(stat -c '%F %t:%T' mnt/upper/{deleted,renamed,dir} | uniq)" "character special file 0:0"
    same "$(getfattr --only-values -n trusted.overlay.opaque mnt/upper/emptied)" y
    mkdir mnt/.snapshots/changed

    inside wreck
    "$VARVE" restore mnt/upper --at changed >/dev/null
    inside as_changed

    export -f inside same wreck
    (cd mnt && "$VARVE" run --name wreck -- bash -ec 'cd ..; inside wreck' 2>/dev/null)
    "$VARVE" undo mnt/upper --run wreck >/dev/null
    "$VARVE" fsck mnt >/dev/null
}

check() {
    inside as_changed
}
