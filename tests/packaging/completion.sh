# shellcheck shell=bash
# Bash completes commands, flags and their values.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
[[ -f /usr/share/bash-completion/bash_completion ]] || exit 77
PATH=$BUILD_DIR:$PATH

# Prints what is offered for the last of the words, which are split as readline splits them.
offers() {
    bash -c 'source /usr/share/bash-completion/bash_completion
        source "$0"
        COMP_WORDS=(varve "$@") COMP_CWORD=$# COMP_LINE="varve $*"
        COMP_LINE=${COMP_LINE// = /=} COMP_POINT=${#COMP_LINE}
        compopt() { :; }
        _varve varve
        echo "${COMPREPLY[*]}"' "$SOURCE_DIR/packaging/completion.bash" "$@"
}

use() {
    varve table create mnt people info
    varve snapshot create mnt "two \$(touch ran) words"
    varve branch create mnt trial
    touch mnt/file
    mkdir mnt/sub
}

check() {
    same "$(offers re)" "restore retain regionserver"
    same "$(offers snapshot '')" "create delete list"
    same "$(offers restore --d)" "--dry-run"
    same "$(offers table scan mnt people --re)" "--reverse"
    same "$(offers restore mnt/f)" "mnt/file"
    same "$(offers undo store mnt/f)" "mnt/file"
    same "$(offers undo --run '')" "last"
    same "$(offers undo --by roo)" "root"
    same "$(offers restore mnt/file --at y)" "yesterday"
    same "$(offers restore mnt/file --at = y)" "yesterday"
    same "$(offers mount -o ro st)" "store"
    same "$(offers mount store mnt -o ro,hi)" "ro,history_access="
    same "$(offers table get --json mnt p)" "people"
    same "$(offers table export mnt people --format j)" "jsonl"
    same "$(offers table import mnt people - --format p)" "postgres"
    same "$(offers snapshot delete mnt '')" 'two\ \$\(touch\ ran\)\ words'
    [[ ! -e ran ]]
    same "$(offers branch delete mnt t)" "trial"
    same "$(offers branch create mnt t)" ""
    same "$(offers branch create mnt new --from t)" "trial"
    same "$(offers table create mnt p)" ""
    same "$(offers status mnt/f)" "mnt/file"
    same "$(offers table get mnt/sub p)" "people"
    same "$(offers branch delete mnt/file t)" "trial"
    same "$(cd mnt/sub && offers run --branch t)" "trial"
    same "$(offers nonsense '')" ""
}
