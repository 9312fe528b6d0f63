# shellcheck shell=bash
# What the benchmarks share. Source it.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

varve=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../../build/varve")
archive=/usr/src/linux-source-6.1.tar.xz
scratch_parent=${TMPDIR:-/var/tmp}

common_usage() {
    cat <<END
  --varve FILE    the command to measure; $varve
  --archive FILE  a tar of the Linux sources; $archive
  --dir DIR       where to put the scratch files, and so which disk to measure; $scratch_parent
END
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 2
}

# quietly COMMAND...: shows what it said only if it fails.
quietly() {
    "$@" >"$scratch/output" 2>"$scratch/said" || die "$(<"$scratch/said")"
}

progress() {
    printf '%s\n' "$*" >&2
}

# need COMMAND PACKAGE
need() {
    command -v "$1" >/dev/null || die "$1 is missing; install the package $2"
}

# is_among WORD WORD...
is_among() {
    [[ " ${*:2} " == *" $1 "* ]]
}

# Takes an option of common_usage and its value.
common_option() {
    case $1 in
    --varve) varve=$(realpath -m -- "$2") ;;
    --archive) archive=$(realpath -m -- "$2") ;;
    --dir) scratch_parent=$2 ;;
    *) die "unknown option $1; see --help" ;;
    esac
}

# Sets $scratch and $mnt. At exit, runs the function $1 and removes them.
make_scratch() {
    [[ -x $varve ]] || die "$varve is missing; run scripts/build, or give --varve"
    [[ -r $archive ]] || die "$archive is missing; install linux-source-6.1, or give --archive"
    scratch=$(mktemp -d "$(realpath -- "$scratch_parent")/varve-bench-XXXXXX")
    mnt=$scratch/mnt
    mkdir "$mnt"
    # shellcheck disable=SC2064 # The arguments are those of now, not of the exit.
    trap "finish $1 $(processor_ticks)" EXIT
}

# Prints the ticks that a hypervisor has given to others, and all ticks.
processor_ticks() {
    awk '$1 == "cpu" { for (i = 2; i <= 9; i++) all += $i; printf "%.0f %.0f\n", $9, all }' /proc/stat
}

# finish CLEAN-UP STOLEN ALL: with the ticks from the start.
finish() {
    local stolen all
    read -r stolen all < <(processor_ticks)
    if ((stolen > $2)); then
        echo "A hypervisor took $((100 * (stolen - $2) / (all - $3)))% of the processors' time."
    fi
    "$1" || true
    # A program of an interrupted run may still hold it.
    ! is_mounted || umount --lazy "$mnt"
    rm -rf --one-file-system "$scratch"
}

is_mounted() {
    findmnt --nocanonicalize --mountpoint "$mnt" >/dev/null
}

daemon_pid() {
    "$varve" status "$mnt" | awk '$1 == "pid" { print $2 }'
}

peak_kib=0

# Raises $peak_kib to the peak resident memory of the process $daemon. Fails once that has gone.
# shellcheck disable=SC2154 # The scripts set $daemon.
note_peak() {
    local kib
    kib=$(awk '$1 == "VmHWM:" { print $2 }' "/proc/$daemon/status" 2>/dev/null) && [[ $kib ]] &&
        peak_kib=$((kib > peak_kib ? kib : peak_kib))
}

# metric NAME [TEXT]: from the mount's status; TEXT chooses among its labels.
metric() {
    "$varve" status "$mnt" --prometheus |
        awk -v name="varve_$1{" -v text="${2:-}" \
            'index($0, name) == 1 && $0 ~ text { sum += $NF } END { printf "%.0f\n", sum }'
}

# sorted_bytes live|history: of the mount's sorted files of that kind.
sorted_bytes() {
    "$varve" inspect regions "$mnt" --json | grep -o "\"$1_bytes\": *[0-9]*" |
        awk -F: '{ sum += $2 } END { printf "%.0f\n", sum }'
}

# sync(2) never reaches a FUSE daemon, but an fsync of its root does.
make_durable() {
    sync "$mnt"
    sync
}

cold=true

empty_page_cache() {
    sync
    if $cold; then echo 3 >/proc/sys/vm/drop_caches; fi
}

# random_io MIB COUNT OPTION...: of 4 KiB each, in $mnt/big. The same arguments choose the same places.
random_io() {
    fio --name=random --filename="$mnt/big" --allow_file_create=0 --ioengine=psync --bs=4k \
        --size="$1M" --number_ios="$2" --verify_state_save=0 "${@:3}"
}

random_writes() { random_io "$@" --rw=randwrite --verify=crc32c --do_verify=0 --end_fsync=1; }
check_random_writes() { random_io "$@" --rw=randwrite --verify=crc32c --verify_only >/dev/null; }

# Runs a command, discarding its output, and prints how many seconds it took.
seconds() {
    local start=${EPOCHREALTIME/./}
    "$@" >/dev/null
    local micros=$((${EPOCHREALTIME/./} - start))
    printf '%d.%06d\n' $((micros / 1000000)) $((micros % 1000000))
}

# calculate FORMAT EXPRESSION
calculate() {
    awk "BEGIN { printf \"$1\n\", ($2) }"
}

# Of the numbers on standard input.
median_of() {
    sort -g | awk -v OFMT=%.10g '{ at[NR] = $1 }
        END { print (at[int((NR + 1) / 2)] + at[int(NR / 2) + 1]) / 2 }'
}

missed=0

# report LABEL FIGURE UNIT [OPERATOR TARGET]: sets $missed if the figure is not on target.
report() {
    local verdict=${5:+$4 $5: met}
    if [[ $verdict ]] && ((!$(calculate %d "$2 $4 $5"))); then
        # shellcheck disable=SC2034 # The scripts' exit status.
        verdict="$4 $5: MISSED" missed=1
    fi
    printf '%-50s %10.6g %-4s %s\n' "$1" "$2" "$3" "$verdict"
}

# record NAME FIGURE
record() {
    mkdir -p "$scratch/figures"
    progress "  $1 $2"
    echo "$2" >>"$scratch/figures/$1"
}

# The median of what was recorded under a name.
recorded() {
    median_of <"$scratch/figures/$1"
}

# ratio NAME NAME
ratio() {
    calculate %f "$(recorded "$1") / $(recorded "$2")"
}

# On the disk, in millions of bytes.
megabytes_in() {
    calculate %.1f "$(du -s --block-size=1 "$1" | cut -f1) / 1e6"
}

describe_machine() {
    printf '%s; %s cores (%s); %s MiB; %s on %s\n' "$(uname -sr)" "$(nproc)" \
        "$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)" \
        "$(awk '/^MemTotal/ { print int($2 / 1024) }' /proc/meminfo)" \
        "$(findmnt -no FSTYPE --target "$scratch")" "$(findmnt -no SOURCE --target "$scratch")"
}
