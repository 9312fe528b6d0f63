# shellcheck shell=bash disable=SC2154 # The variables are common.sh's and scale's.
# The parts of tests/bench/scale that count bytes on the disk.

# Prints what the daemon wrote in all its life, closing the store included. Once a child has been
# waited for, the kernel adds its count to its parent's: here, a subshell that writes nothing else.
write_and_count() (
    local shell=$BASHPID
    "$varve" mount -f "$scratch/store" "$mnt" 2>"$scratch/said"
    awk '$1 == "write_bytes:" { print $2 }' "/proc/$shell/io"
)

measure_written() {
    local counting bytes
    make_random
    new_store
    write_and_count >"$scratch/written" &
    counting=$!
    until is_mounted; do
        kill -0 "$counting" 2>/dev/null || die "$(<"$scratch/said")"
        sleep 0.05
    done
    write_piece 0
    "$varve" unmount "$mnt"
    wait "$counting"
    bytes=$(<"$scratch/written")
    ((bytes >= file_mib << 20)) || die "the kernel does not count writes to $scratch; give another --dir"
    record written "$(calculate %f "$bytes / $((file_mib << 20))")"
    start
    check_piece 0
}

report_written() {
    report "bytes written, against a random file's $file_mib MiB" "$(recorded written)" x '<=' 1.2
}

# Without the log, whose cells a collection moves to where they will stay.
settled_bytes() {
    "$varve" gc "$mnt" >/dev/null
    echo $(($(metric stored_bytes) - $(metric log_bytes)))
}

# overwrite NAME SHIFT: each of 4 KiB, SHIFT bytes past a page's start, and a version of its own.
overwrite() {
    local before page file
    before=$(settled_bytes)
    for page in $(shuf --input-range 0-$(((file_mib << 8) - 2)) --head-count "$overwrites"); do
        head -c 4096 /dev/urandom >"$scratch/page"
        for file in "$mnt/big" "$scratch/expected"; do
            dd if="$scratch/page" of="$file" bs=4K oflag=seek_bytes seek=$((4096 * page + $2)) \
                conv=notrunc status=none
        done
    done
    record "$1" "$(calculate %f "($(settled_bytes) - $before) / $overwrites / 1024")"
}

measure_overwrite() {
    local moment
    make_random
    new_store
    start
    write_piece 0
    head -c "${file_mib}M" "$scratch/random" >"$scratch/expected"
    moment=$EPOCHREALTIME
    overwrite aligned 0
    overwrite astride 2048
    stop
    start
    cmp "$scratch/expected" "$mnt/big" || die "the overwritten file is wrong"
    check_piece 0 "$mnt/.snapshots/@$moment/big"
    rm "$scratch/expected"
}

report_overwrite() {
    report "growth of the store for a 4 KiB overwrite" "$(recorded aligned)" KiB '<' 8
    report "  for one astride two pages" "$(recorded astride)" KiB
}
