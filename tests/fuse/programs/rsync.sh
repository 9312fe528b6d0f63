# shellcheck shell=bash
# rsync finds nothing left to do after its first run, by times or by checksums.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need rsync setfacl setfattr

sync_tree() {
    rsync -aHAX --sparse --delete --modify-window=-1 --itemize-changes "$@" original/ mnt/copy/
}

use() {
    tree make original
    copy_sources original/sources
    sync_tree >first-run
    grep -q '^>f.* docs/random$' first-run

    echo more >>original/docs/text
    rm -r original/sources/wal
    setfacl -m u:99:r original/empty
    sync_tree >update
    grep -q '^\*deleting *sources/wal/$' update
}

check() {
    sync_tree >changes
    sync_tree --checksum >>changes
    same "$(<changes)" ""
    tree compare original mnt/copy
}
