# shellcheck shell=bash
# Usage: bash tables.sh VARVE TARGET [TEST]
# Runs one test_ function below, on a table named after it; or else lists them.
# shellcheck source=tests/fuse/programs/common.sh
source "${BASH_SOURCE[0]%/*}/../../fuse/programs/common.sh"

export PATH=${1%/*}:$PATH target=$2 table=${3-}

t() {
    varve table "$1" "$target" "$table" "${@:2}"
}

# prints WANTED ACTION ARGUMENT...: with a space for each tab, and a ; for each line's end.
prints() {
    local got
    got=$(t "${@:2}" | tr '\t\n' ' ;')
    same "$got" "$1"
}

# fails STATUS WORDS ACTION ARGUMENT...: with one line that holds WORDS, and no output.
fails() {
    local status=0
    t "${@:3}" >out 2>err || status=$?
    [[ $status == "$1" && $(<err) == "varve: "*"$2"* && $(wc -l <err) == 1 && ! -s out ]] && return
    echo "${*:3}: wanted status $1 and '$2', got $status and '$(<err)'" >&2
    return 1
}

# Each argument is ROW COLUMN VERSION VALUE.
fill() {
    printf 'put-version %s\n' "$@" | t batch
}

test_describe_gives_back_every_option() {
    local all=a:versions=all,ttl=14d,version_unit=ns,compression=none,bloom=rowcol,block_size=4K
    all+=,in_memory=true,owner=12345,group=0,mode=640
    local plain=b:versions=1,ttl=forever,version_unit=ms,compression=zstd,bloom=row,block_size=16K
    t create "${all/group=0/group=root}" b --retain all:7d
    prints "retention all:7d;family $all;family $plain,in_memory=false;" describe
    t alter a:versions=2 c --drop b
    prints "retention all:7d;family ${all/=all/=2};family c${plain#b},in_memory=false;" describe
    [[ $(t describe --json | tr -d ' \n') == *'"name":"a","versions":2,"ttl_ns":1209600000000000,'* ]]
    fails 1 "no family 'b'" put r b:q v
}

test_bad_definitions_make_nothing() {
    fails 2 "missing 'FAMILY...'" create
    fails 1 "'colour=red': no such OPT" create f:colour=red
    fails 1 "from 1 to 10000" create f:versions=0
    fails 1 "write a duration" create f:ttl=0
    fails 1 "not a duration" create f:ttl=1h+daily:2d
    fails 1 "choose from row|none|rowcol" create f:bloom=yes
    fails 1 "at most 1 MiB" create f:block_size=4G
    fails 1 "in octal" create f:mode=755
    fails 1 "no such user" create f:owner=-1
    fails 1 "named twice" create f f:ttl=1h
    fails 1 "can have a max" create f --retain all:1h+max:1G
    [[ $(t create -h) == Usage:* ]]
    fails 1 "there is no table" describe
    t create f
    fails 1 already create f
    fails 1 "nothing to alter" alter
    fails 1 "takes a family" alter --drop f:q
}

test_the_stores_own_tables_are_only_read() {
    table=varve.mine fails 1 "store's own" create f
    table=varve.blobs fails 1 "store's own" put r f:q v
    table=varve.blobs fails 1 "store's own" drop
    [[ $(varve table list "$target") != *varve.* ]]
    [[ $(varve table list "$target" --all) == *varve.blobs* ]]
}

test_reads_select() {
    t create f:versions=3 g
    fill 'a f:x 1 one' 'a f:x 2 two' 'a f:x 3 three' 'a g: 1 G' 'ab f:y -4 low' 'b f:x 1 bee'
    prints 'a f:x 3 three;a g: 1 G;ab f:y -4 low;b f:x 1 bee;' scan
    prints 'ab f:y -4 low;' scan --prefix a --reverse --limit 1
    prints 'ab f:y -4 low;' scan --from ab --to b
    prints 'a f:x 3 three;a g: 1 G;' scan --limit 1
    prints '' scan --limit 0
    prints 'a g: 1 G;ab f:y -4 low;' scan --column g --column f:y
    prints 'a f:x 3 three;a f:x 2 two;' scan --versions all --min-version 2
    prints 'ab f:y -4 low;' scan --max-version -1
    prints 'a f:x 2 two;' scan --version 2
    prints 'a f:x 3 three;b f:x 1 bee;' scan --value '*=ee'
    prints 'a g: 1 G;b f:x 1 bee;' scan --value '<=bee'
    prints '3;' count
    prints '5;' count --cells --versions 3 --prefix a
    prints 'a f:x 3 three;a f:x 2 two;a g: 1 G;' get a g: f:x --versions 2
    prints 'b f:x 1 bee;a f:x 3 three;' get b f --row none --row a
    prints two get a f:x --version 2 --raw
    prints '{"row":"a","family":"g","qualifier":"","version":1,"value":"G"};' get a g --json
    fails 3 "no such cell" get a f:none
    fails 1 "--raw is for one cell" get a f --raw
    fails 1 "swap them" scan --from b --to a
    fails 1 "--prefix only once" scan --prefix a --prefix b
    fails 1 "--version only once" get a --version 1 --version 2
    fails 1 "must start with" scan --value bee
    fails 1 "--limit must be" scan --limit 1e3
}

test_deletes_take_only_what_is_named() {
    t create f:versions=3 g
    fill 'r f:a 1 x' 'r f:a 2 x' 'r f:b 1 x' 'r f: 1 x' 'r g:a 1 x' 's g:a 1 x'
    fails 1 "not a whole family" delete r g:a f --version 1
    fails 1 "not a whole row" delete r --version 1
    fails 1 "no family ''" delete r ''
    t delete r f:a --version 2
    t delete r f: f:b
    prints 'r f:a 1 x;r g:a 1 x;' get r
    t delete r f
    prints 'r g:a 1 x;' get r
    t delete r
    prints 's g:a 1 x;' scan
}

test_values_are_stored_as_typed() {
    t create f
    local value
    for value in -5 -h - '' '-----BEGIN' 'C:\new\\x41' $'a\tb\n'; do
        t put -1 f:q "$value"
        same "$(t get -1 f:q --raw && echo .)" "$value."
    done
    fails 2 "put -- before it" put r f:q --json
    t put --version 1 -- --r f:q --json
    prints '\x2d-r f:q 1 --json;' get '\x2d-r'
    fails 2 "unknown option '--value'" put r f:q --value x
    t put r f:q later --version 9223372036854775807
    [[ $(t put r f:q hidden 2>&1) == *"hides this put"* ]]
    fails 1 "a version must be" put r f:q v --version -9223372036854775808
    fails 1 "either a VALUE" put r f:q
    fails 1 "is not a column" put r f v
    fails 1 "cannot be empty" put '' f:q v
    fails 1 "bad escape at byte 2" put 'a\b' f:q v
    fails 1 "a cell has at most 16" put r f:q --value-file /dev/zero
    fails 1 "cannot read ." put r f:q --value-file .
    fails 1 "at most 32768 bytes" put "$(printf %32769s '')" f:q v
}

test_any_bytes_come_back_as_words() {
    t create f
    local every row column version value
    every=$(printf '\\x%02x' {0..255})
    printf %b "$every" >bytes
    t put "$every" "f:$every" --value-file - --version 1 <bytes
    t scan >line
    t scan --json >json
    same "$(tr -d '\t -~' <line)$(tr -d ' -~' <json)" ''
    grep -qF "\"value\":{\"base64\":\"$(base64 -w0 bytes)\"}" json
    IFS=$'\t' read -r row column version value <line
    t get "$row" "$column" --raw | cmp - bytes
    t delete "$row"
    t put "$row" "$column" "$value" --escaped --version "$version"
    t scan | cmp - line
    t put é f:q '\x00\x7f\xc2\x9b' --escaped --version 1
    prints '{"row":"\u00E9","family":"f","qualifier":"q","version":1,"value":"\u0000\u007F\u009B"};' \
        get é --json
}

test_a_percent_sign_is_part_of_the_key() {
    t create f
    printf 'id,n\n%%23tag,7\n#tag,1\n%%,2\n%%%%,3\n' | t import - --key id --family f
    prints '8;' incr %23tag f:n
    prints 8 get %23tag f:n --raw
    prints 1 get '#tag' f:n --raw
    prints 2 get % f:n --raw
    prints 3 get %% f:n --raw
    prints '3;' count --prefix %
    prints '1;' count --prefix %2
    prints '1;' count --from %23tag --to %
    same "$(t scan | cut -f 1 | tr '\n' ' ')" '#tag \x25 %% %23tag '
}

test_a_key_as_scan_prints_it_names_that_row() {
    t create f
    local keys=(% %% %41 A '\x25hex:41' %hex: %hex:4 ' A' 'A ' ' ' '\x2d-A' -A '\\x41' '\xff' é) key column
    for key in "${keys[@]}"; do t put "$key" "f:${key/ A/A}" v --version 1; done
    t scan >cells
    same "$(wc -l <cells)" "${#keys[@]}"
    while read -r key column _; do
        t get "$key" "$column" >cell
        t scan --prefix "$key" --limit 1 | cmp - cell
        t scan --from "$key" --limit 1 | cmp - cell
        cat cell
    done <cells >found
    cmp found cells
    cut -f 1,2 cells | sed 's/^/delete /; s/\t/ /' | t batch
    prints '0;' count
}

test_splits_survive_xargs() {
    local keys=('\x00' ' ' '"' % %41 '\x25hex:41' "'a" '*' '-n' '\x2d-x' '\x5c' 'a\x0ab' 'a b' m '\xff')
    t create f "${keys[@]/#/--split=}"
    printf 'put\t%s\tf:\tv\n' "${keys[@]}" | t batch
    # shellcheck disable=SC2016
    t splits | xargs -n 2 -P 4 sh -c 'varve table count $target $table --from $0 --to $1' >counts
    same "$(sort counts | uniq -c | xargs)" "1 0 ${#keys[@]} 1"
    t scan | cut -f 1 >rows
    sed 's/^/delete\t/' rows | t batch
    prints '0;' count
    t splits | cut -f 1 | tail -n +2 | xargs varve table merge "$target" "$table"
    t split m 'x y'
    t compact
    prints '% m;m %hex:782079;%hex:782079 %;' splits
    fails 1 "no region starts at 'n'" merge n
}

test_updates_are_atomic() {
    t create f
    seq 24 | xargs -P 8 -I {} varve table incr "$target" "$table" r f:n >sums
    same "$(sort -n sums)" "$(seq 24)"
    prints '-6;' incr r f:n -30
    fails 1 "over 64 bits" incr r f:n -9223372036854775808
    t cas r f:s a --expect-missing
    fails 3 exists cas r f:s b --expect-missing
    fails 3 "does not hold" cas r f:s b --expect ''
    fails 1 "either --expect" cas r f:s b
    t cas r f:s -b --expect a
    t append r f:s -c
    fails 1 "not hold a whole number" incr r f:s
    prints -b-c get r f:s --raw
    prints -6 get r f:n --raw
}

test_batches_are_all_or_nothing() {
    t create f:versions=2
    table=other t create g
    fill 'a f:q 1 two  words' 'b f:q 1 x' 'b f:q 2 y' 'c f:q 1 x'
    local bad
    for bad in 'if a f:q != two  words' 'if-exists z f:q' 'if-missing a f:q'; do
        printf 'delete a\nif-exists a f:q\n\n%s\nif-missing y f:q\n' "$bad" |
            fails 3 "nothing was changed: line 4: the condition" batch
    done
    for bad in 'pu a f:q v' 'put a f:q' 'delete a f:q more' $'put\ta\tf:q\t1\tv' $'delete\tb\t' \
        $'delete a\tf' 'if a f:q =x y' 'table none' 'table varve.blobs'; do
        printf 'delete a\n%s\n' "$bad" | fails 1 "nothing was changed: line 2" batch
    done
    printf 'delete a\0b\n' | fails 1 "byte 9 is NUL" batch
    printf '%s\r\n' $'\xef\xbb\xbf# comment' '' 'if a f:q ^= two ' 'if-exists c f:q' 'if-missing z f:q' \
        'delete-version b f:q 2' 'delete c f' 'table other' $'put-version\tx y\tg:\t1\t' >script
    t batch script
    prints 'a f:q 1 two  words;b f:q 1 x;' scan
    table=other prints 'x y g: 1 ;' scan
}

test_the_past_outlives_truncate_and_drop() {
    t create f
    fill 'r f:q 1 old'
    varve snapshot create "$target" full
    local before
    before=$(t truncate 2>&1 | grep -o '[0-9-]*T[0-9.-]*Z')
    prints '' scan
    prints 'r f:q 1 old;' scan --at "$before"
    t drop
    [[ $(varve table list "$target") != *"$table"* ]]
    [[ $(varve table list "$target" --at full) == *"$table"* ]]
    t create g
    prints 'r f:q 1 old;' get r f --at full
    prints '0;' count --at now
    prints '% %;' splits
    [[ $(t describe --at full) == *$'family\tf:'* ]]
    fails 1 "in the future" scan --at 2200-01-01
    fails 1 "before the store was made" scan --at 2001-01-01
    fails 1 "nor a snapshot" scan --at nonsense
    varve snapshot delete "$target" full
    table=forgetful t create f --no-history
    [[ $(table=forgetful t scan --at now 2>&1) == *"keeps no history"* ]]
}

# The store keeps the fork times, so these two are named to run after the test of retention.
test_the_clone_goes_its_own_way() {
    local parent=$table forked
    t create f
    fill 'a f:q 1 old' 'b f:q 1 old' 'n f:q 1 41'
    t clone twin
    fill 'a f:q 2 later'
    table=twin
    t delete b
    prints '42;' incr n f:q
    prints 'a f:q 1 old;' scan --to n
    table=$parent prints 'a f:q 2 later;b f:q 1 old;' scan --to n
    forked=$(t describe | sed -n "s/^origin\t$parent\t//p")
    table=$parent prints 'a f:q 1 old;' get a --at "$forked"
    t clone twin2
    varve table list "$target" | grep -x twin >/dev/null
    varve table list "$target" --long | grep -x "twin"$'\t'"$parent"$'\t'"$forked" >/dev/null
    [[ $(varve table list "$target" --json | tr -d ' ') == *'{"name":"twin2","parent":"twin","forked":"'* ]]
    [[ $(table=$parent t describe --json | tr -d ' \n') == *'"parent":null,"forked":null'* ]]
    if [[ -d $target/.tables ]]; then
        same "$(<"$target/.tables/twin2/a/f/q")" old
        printf mine >>"$target/.tables/twin2/a/f/q"
        table=twin2 prints oldmine get a f:q --raw
        prints old get a f:q --raw
    fi
}

test_the_clone_brings_back_what_was_truncated_or_dropped() {
    t create f
    fill 'r f:q 1 first'
    local full refilled
    full=$(t truncate 2>&1 | grep -o '[0-9-]*T[0-9.-]*Z')
    fill 's f:q 1 second'
    refilled=$(t drop 2>&1 | grep -o '[0-9-]*T[0-9.-]*Z')
    fails 1 "has been dropped, give --at" clone nothing
    t clone untruncated --at "$full"
    table=untruncated prints 'r f:q 1 first;' scan
    t clone "$table" --at "$refilled"
    prints 's f:q 1 second;' scan
    fails 1 "there is a table 'untruncated' already" clone untruncated
    fails 1 "are the store's own" clone varve.mine
    fails 1 "bad table name" clone 'a b'
    fails 1 "in the future" clone nothing --at 2200-01-01
    table=varve.blobs fails 1 "see 'varve branch'" clone nothing
    table=pastless t create f --no-history
    table=pastless fails 1 history clone nothing
    table=nothing fails 1 "there is no table" describe
}

test_retention_is_the_tables_own() {
    t create f
    table=longer t create f --retain all:forever
    [[ $(t describe) == *"(the store's)"* ]]
    same "$(varve retain "$target" --table longer)" all:forever
    table=longer fill 'r f:q 1 old'
    fill 'r f:q 1 old'
    local before
    before=$(table=longer t truncate 2>&1 | grep -o '[0-9-]*T[0-9.-]*Z')
    t truncate
    varve retain "$target" all:0 --table "$table" --yes
    varve gc "$target"
    fails 1 "before the retained history" scan --at "$before"
    varve retain "$target" all:0 --yes
    varve gc "$target"
    table=longer prints 'r f:q 1 old;' scan --at "$before"
    varve retain "$target" all:48h
}

test_output_that_is_lost_is_a_failure() {
    t create f
    head -c 100000 /dev/zero | t put r f:q --value-file -
    local action status
    for action in scan 'scan --json' 'get r f:q --raw' count; do
        status=0
        # shellcheck disable=SC2086
        t $action >/dev/full 2>err || status=$?
        same "$status $(<err)" "1 varve: cannot write the output: No space left on device"
    done
}

if [[ $table ]]; then "$table"; else compgen -A function test_; fi
