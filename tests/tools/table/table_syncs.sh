# shellcheck shell=bash
# Usage: bash table_syncs.sh VARVE
# Checks that each command that writes cells leaves the log synced, on a store and through a mount.
# shellcheck source=tests/fuse/programs/common.sh
source "${BASH_SOURCE[0]%/*}/../../fuse/programs/common.sh"

export PATH=${1%/*}:$PATH ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0
trace=(strace -f -y -z -s 200 -A -o calls -e 'trace=write,writev,fdatasync')
writes=('put ROW f:q a' 'append ROW f:q b' 'cas ROW f:q c --expect ab' 'incr ROW f:n' 'delete ROW'
    'batch script' 'import rows --key id --family f')

# check_writes TARGET [WRAPPER]...
check_writes() {
    local write words
    for write in "${writes[@]}"; do
        read -ra words <<<"$write"
        : >calls
        "${@:2}" varve table "${words[0]}" "$1" t "${words[@]:1}"
        grep -E 'fdatasync.*\.log>|\.log>.*ROW' calls >log_calls
        grep -q ROW log_calls
        same "$write: $(tail -n 1 log_calls | grep -o fdatasync)" "$write: fdatasync"
    done
}

echo 'put ROW f:q d' >script
printf 'id,q\nROW,e\n' >rows
varve init store
varve table create store t f
check_writes store "${trace[@]}"

"${trace[@]}" varve mount -f store mnt &
daemon=$!
trap 'varve unmount mnt; wait $daemon' EXIT
until [[ -d mnt/.tables ]]; do
    kill -0 $daemon
    sleep 0.01
done
check_writes mnt
