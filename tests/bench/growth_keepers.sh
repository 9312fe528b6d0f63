# shellcheck shell=bash disable=SC2154 # The variables are common.sh's.
# The programs that keep history in tests/bench/growth. Each keeps it in $scratch/store: varve of
# $mnt, and the others of $scratch/folder. Each has three functions:
#
#   KEEPER_start      makes an empty store
#   KEEPER_save STEP  keeps the folder as it is now
#   KEEPER_bytes      tidies the store, and prints what it takes on the disk

bytes_in() {
    du --summarize --total --block-size=1 "$@" | tail -n1 | cut -f1
}

stop() {
    ! is_mounted || "$varve" unmount "$mnt"
}

# Empties the daemon's caches, and the kernel's of the mount.
remount() {
    stop
    "$varve" mount "$scratch/store" "$mnt" &>"$scratch/said" || die "$(<"$scratch/said")"
}

varve_start() { remount; }
varve_save() { :; }

varve_bytes() {
    "$varve" gc "$mnt" >/dev/null
    stop
    bytes_in "$scratch/store"
    remount
}

in_git() {
    GIT_CONFIG_GLOBAL=/dev/null git --git-dir="$scratch/store" --work-tree="$scratch/folder" \
        -c user.name=bench -c user.email=bench@localhost -c gc.auto=0 "$@"
}

git_start() { in_git init --quiet; }

git_save() {
    in_git add --all --force
    in_git commit --quiet --allow-empty --message "$1"
}

git_bytes() {
    in_git gc --quiet
    bytes_in "$scratch"/store/objects/pack/*.pack
}

in_borg() {
    BORG_BASE_DIR=$scratch/borg BORG_REPO=$scratch/store borg "$@"
}

borg_start() {
    rm -rf "$scratch/borg"
    in_borg init --encryption none
}

borg_save() { (cd "$scratch/folder" && in_borg create --compression zstd,3 "::$1" .); }

borg_bytes() {
    in_borg compact
    bytes_in "$scratch/store"
}

in_restic() {
    RESTIC_PASSWORD=bench restic --quiet --no-cache --repo "$scratch/store" "$@" >/dev/null
}

restic_start() { in_restic init --repository-version 2; }
restic_save() { (cd "$scratch/folder" && in_restic backup .); }

restic_bytes() {
    in_restic prune
    bytes_in "$scratch/store"
}
