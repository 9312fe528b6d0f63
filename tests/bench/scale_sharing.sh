# shellcheck shell=bash disable=SC2154 # The variables are common.sh's, daemon.sh's and scale's.
# The parts of tests/bench/scale about what the daemon costs other processes.

# ---- Latency under load ----

# A large file makes too few cells to bring on a compaction, so gc is given a deleted tree to move
# to history, and the writing goes on until it has.
write_and_compact() {
    local before collecting number=0
    before=$(sorted_bytes live)
    "$varve" gc "$mnt" >/dev/null &
    collecting=$!
    write_piece 0
    while kill -0 "$collecting" 2>/dev/null && ((++number < 10)); do write_piece "$number"; done
    wait "$collecting" || die "gc failed"
    (($(sorted_bytes live) < before * 9 / 10)) || die "the store was not compacted meanwhile"
}

# note_latency stat|read REQUEST
note_latency() {
    local count
    sed -n "s/^$1 //p" "$scratch/probed" | sort -g >"$scratch/sorted"
    count=$(wc -l <"$scratch/sorted")
    ((count > 0 && $(requests "$2") >= count)) || die "the probe's ${1}s did not reach the daemon"
    record "latency.$1.count" "$count"
    record "latency.$1.slowest" "$(tail -n1 "$scratch/sorted")"
    record "latency.$1" "$(sed -n "$(((99 * count + 99) / 100))p" "$scratch/sorted")"
}

measure_latency() {
    local probing
    make_tree
    make_random
    new_store
    start
    untar 0
    untar 1
    "$varve" gc "$mnt" >/dev/null
    restart
    cat "$scratch/tree.tar" "$scratch/random" >/dev/null
    rm -rf "${mnt:?}/1"
    : >"$scratch/probed"
    members probe "$mnt/0" "$scratch/stop" >"$scratch/probed" &
    probing=$!
    until [[ -s $scratch/probed ]] || ! kill -0 "$probing" 2>/dev/null; do sleep 0.005; done
    write_and_compact
    kill -0 "$probing" 2>/dev/null || progress "the probe ran out of files before the load ended"
    touch "$scratch/stop"
    wait "$probing" || die "the probe failed"
    rm "$scratch/stop"
    note_latency stat lookup
    note_latency read open # A small file is sent to the kernel as it is opened.
    check_piece 0
}

report_latency() {
    local kind
    for kind in stat read; do
        report "99th percentile of $(recorded "latency.$kind.count") ${kind}s under load" \
            "$(recorded "latency.$kind")" ms '<' 5
        report "  the slowest" "$(recorded "latency.$kind.slowest")" ms
    done
}

# ---- Idle, and beside a build ----

copy_sources() {
    mkdir "$1"
    cp -r "$bench"/../../{base,include,region,wal} "$1"
}

# After some work, so that each of its threads has run.
measure_idle() {
    local before
    new_store
    start
    copy_sources "$mnt/sources"
    make_durable
    sleep 2
    before=$(daemon_cpu_ns)
    sleep "$idle_seconds"
    record idle "$(calculate %f "($(daemon_cpu_ns) - $before) / 1e7 / $idle_seconds")"
}

report_idle() {
    report "an idle mount's share of a core" "$(recorded idle)" % '<' 0.1
}

# build DIRECTORY: by make's own rule for objects.
build() (
    local sources
    cd "$1" || exit
    mapfile -t sources < <(find "${make_folders[@]}" -name '*.c')
    MAKEFLAGS='' make --jobs "$(nproc)" CC=cc CFLAGS='-O2 -D_GNU_SOURCE -I. -Iinclude' \
        "${sources[@]/%.c/.o}"
)

# Polling cannot be turned off, so this charges it with all that the mount costs the build.
measure_make() {
    local before figure
    new_store
    start
    copy_sources "$scratch/sources"
    copy_sources "$mnt/sources"
    # The first reads the compiler and its headers into the page cache.
    if ((repeat == 1)); then
        build "$scratch/sources" >/dev/null
        find "$scratch/sources" -name '*.o' -delete
    fi
    make_durable
    figure=$(seconds build "$scratch/sources")
    record make.host "$figure"
    before=$(daemon_cpu_ns)
    figure=$(seconds build "$mnt/sources")
    record make.varve "$figure"
    record make.daemon "$(calculate %f "($(daemon_cpu_ns) - $before) / 1e7 / $figure / $(nproc)")"
    diff -rq "$scratch/sources" "$mnt/sources" || die "the builds differ"
    rm -r "$scratch/sources"
}

report_make() {
    report "make -j$(nproc), against the host's filesystem" "$(ratio make.varve make.host)" x '<=' 1.05
    report "  the daemon's share of all cores meanwhile" "$(recorded make.daemon)" %
}
