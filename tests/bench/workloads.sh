# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with common.sh and peers.
# The rows of tests/bench/peers. work_ROW is timed. check_ROW follows it, off the clock, since a fast
# wrong answer is no result.

folders=(fs include kernel mm net Documentation scripts lib)
file_mib=1024
random_ios=20000
commits=2000
appends=100000

shrink_workloads() {
    folders=(mm) file_mib=16 random_ios=500 commits=50 appends=2000
}

# What a row reads from $inputs.
declare -A input=([untar]=tree.tar [seqwrite]=big [sqlite]=commits.sql [git]=repository
    [textwrite]=text [untar4]=quarters [appends]=log)

# Neither the user's settings nor the machine's may change the work.
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1

# ---- Inputs ----

unpack_tree() {
    if [[ -d $scratch/tree ]]; then return; fi
    mkdir "$scratch/tree"
    tar xf "$archive" -C "$scratch/tree" --strip-components=1 --no-wildcards-match-slash \
        --wildcards "${folders[@]/#/*/}"
}

make_tree.tar() {
    unpack_tree
    tar cf "$1" -C "$scratch" --sort=name tree
    tree_entries=$(tar tf "$1" | wc -l)
}

# Four copies of the whole would leave a filesystem that deduplicates with a quarter of the work.
make_quarters() {
    local part
    unpack_tree
    mkdir "$1"
    (cd "$scratch" && find tree | sort) >"$scratch/names"
    for part in {1..4}; do
        split --number="l/$part/4" "$scratch/names" |
            tar cf "$1/$part.tar" -C "$scratch" --no-recursion --files-from -
    done
}

make_repository() {
    local git=(git --git-dir="$1" --work-tree="$scratch/tree" -c gc.auto=0 -c core.looseCompression=0)
    unpack_tree
    git init --quiet --bare --initial-branch=main "$1"
    "${git[@]}" add --force --all
    "${git[@]}" -c user.name=bench -c user.email=bench@localhost commit --quiet --message=tree
    "${git[@]}" repack -adq --window=0
}

make_big() { head -c "${file_mib}M" /dev/urandom >"$1"; }

# Real text, in which no chunk repeats another.
make_text() {
    head -c "${file_mib}M" <(xz --decompress --stdout --force "$archive") >"$1"
    (($(stat -c %s "$1") == file_mib << 20)) || die "$archive holds less than $file_mib MiB"
}

make_commits.sql() {
    {
        echo 'pragma journal_mode=wal; pragma synchronous=full; create table t(k, v);'
        seq -f 'insert into t values(%.0f, randomblob(100));' "$commits"
    } >"$1"
}

make_log() { seq -f %099.0f "$appends" >"$1"; }

# ---- Rows ----

work_untar() {
    tar xf "$inputs/tree.tar" -C "$mnt"
    make_durable
}
check_untar() { tar df "$inputs/tree.tar" -C "$mnt"; }

work_stat() { find "$mnt/tree" -ls | wc -l >"$scratch/count"; }
check_stat() { (($(<"$scratch/count") == tree_entries)); }

# Given /dev/null, tar would read nothing.
read_tree() { tar c -C "$1" tree | wc -c >"$scratch/count"; }
check_tree_read() {
    (($(<"$scratch/count") == $(stat -c %s "$inputs/tree.tar"))) && tar df "$inputs/tree.tar" -C "$1"
}

work_read() { read_tree "$mnt"; }
check_read() { check_tree_read "$mnt"; }

work_rm() {
    echo "$EPOCHREALTIME" >"$scratch/before-rm"
    rm -rf "$mnt/tree"
    make_durable
}
check_rm() { [[ ! -e $mnt/tree ]]; }

old_view() { echo "$mnt/.snapshots/@$(<"$scratch/before-rm")"; }
# Until a compaction, the deleted tree is still in the files that the present reads.
prepare_oldread() {
    "$varve" gc "$mnt" >/dev/null
    (($(sorted_bytes history) > $(sorted_bytes live))) || die "the tree has not moved to history"
}
work_oldread() { read_tree "$(old_view)"; }
check_oldread() { check_tree_read "$(old_view)"; }

write_file() { dd if="$inputs/$1" of="$mnt/$1" bs=1M conv=fsync status=none; }
read_file() { dd if="$mnt/$1" bs=1M status=none; }
check_file() { cmp "$inputs/$1" "$mnt/$1"; }

work_seqwrite() { write_file big; }
check_seqwrite() { check_file big; }

work_seqread() { read_file big; }
check_seqread() { check_file big; }

work_randread() { random_io "$file_mib" "$random_ios" --rw=randread; }
check_randread() { check_file big; }

work_randwrite() { random_writes "$file_mib" "$random_ios"; }
check_randwrite() { check_random_writes "$file_mib" "$random_ios"; }

work_sqlite() { sqlite3 -bail "$mnt/db" <"$inputs/commits.sql"; }
check_sqlite() { (($(sqlite3 "$mnt/db" 'select count(*) from t') == commits)); }

work_git() {
    git clone --quiet --no-hardlinks "$inputs/repository" "$mnt/clone"
    git -C "$mnt/clone" status --porcelain >"$scratch/changes"
}
check_git() {
    [[ ! -s $scratch/changes ]] && diff -rq --no-dereference -x .git "$scratch/tree" "$mnt/clone"
}

work_textwrite() { write_file text; }
check_textwrite() { check_file text; }

work_textread() { read_file text; }
check_textread() { check_file text; }

work_untar4() {
    local part job jobs=()
    for part in {1..4}; do
        mkdir "$mnt/$part"
        tar xf "$inputs/quarters/$part.tar" -C "$mnt/$part" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
    make_durable
}
check_untar4() {
    local part
    for part in {1..4}; do tar df "$inputs/quarters/$part.tar" -C "$mnt/$part" || return; done
}

work_appends() {
    dd if="$inputs/log" of="$mnt/log" ibs=1000000 obs=100 oflag=append conv=notrunc status=none
}
check_appends() {
    if [[ $mounted == discard ]]; then
        (($(stat --cached=never -c %s "$mnt/log") == 100 * appends))
    else
        check_file log
    fi
}
