# shellcheck shell=bash
# Lines carry their priority where standard error is systemd's journal, and nowhere else.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
PATH=$BUILD_DIR:$PATH

use() {
    touch journal
    JOURNAL_STREAM=$(stat -c %d:%i journal)
    export JOURNAL_STREAM
    mkdir dir
    varve ./missing dir 2>>journal || echo "status $?" >>journal
    varve master --nonsense 2>>journal || echo "status $?" >>journal
    varve master --nonsense 2>elsewhere || true
}

check() {
    same "$(cut -c -8 journal | sed 's/>.*/>/' | xargs)" "<3> status 1 <3> status 2"
    grep '^<3>.*missing' journal
    grep '^varve: .*nonsense' elsewhere
}
