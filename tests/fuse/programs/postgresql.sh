# shellcheck shell=bash
# PostgreSQL under pgbench, on a Unix socket only. Instants from the midst of the load are then
# recovered as docs/recipes.md does it. Each must be sound, and hold just what was committed by then.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
PATH=$VARVE_DIR:$PATH:$(printf '%s:' /usr/lib/postgresql/*/bin)/sbin
need initdb pg_ctl pgbench psql runuser

instants=4

as_postgres() {
    runuser -u postgres -- env PGHOST="$PWD/run" "$@"
}

sql() {
    as_postgres psql -XAtq -v ON_ERROR_STOP=1 -c "$1"
}

# start DIR [OPTION]...
start() {
    server=$1
    trap stop EXIT
    as_postgres pg_ctl -D "$1" -l run/log -o "-k $PWD/run -h '' ${*:2}" -s start ||
        { cat run/log && false; }
}

stop() {
    trap - EXIT
    as_postgres pg_ctl -D "$server" -m immediate -s stop
}

committed() {
    sql 'SELECT count(*) FROM pgbench_history'
}

# The small buffer pool and the checkpoints keep the tables' files changing, and not only the log.
use() {
    chmod 755 .
    install -d -o postgres -m 700 mnt/pg run
    as_postgres initdb --data-checksums --no-sync --locale C mnt/pg >/dev/null
    start mnt/pg -c shared_buffers=1MB
    as_postgres pgbench --initialize --quiet 2>/dev/null
    as_postgres pgbench --no-vacuum --client 4 --time 600 &>/dev/null &
    for ((i = 0, most = 0; i < instants; i++)); do
        if ((i % 2)); then sql CHECKPOINT & fi
        until least=$(committed) && ((least > most + 100)); do sleep 0.05; done
        time=$(date +@%s.%N)
        most=$(committed)
        # A commit is in the log just before others can see it, and each client may have one such.
        echo "$time $least $((most + 4))" >>instants
    done
    stop
    wait
}

# Each call takes half of the instants: one before the remount, and one after.
check() {
    for ((i = 0; i < instants / 2; i++)); do
        read -r time least most <instants
        sed -i 1d instants
        varve restore mnt/pg --at "$time" --to mnt/then 2>/dev/null
        rm mnt/then/postmaster.pid
        start mnt/then -c fsync=off
        same "$(sql "SELECT count(*) BETWEEN $least AND $most FROM pgbench_history")" t
        same "$(sql 'SELECT count(DISTINCT sum) FROM (
                         SELECT sum(abalance) FROM pgbench_accounts UNION ALL
                         SELECT sum(tbalance) FROM pgbench_tellers UNION ALL
                         SELECT sum(bbalance) FROM pgbench_branches UNION ALL
                         SELECT sum(delta) FROM pgbench_history) AS sums')" 1
        as_postgres pg_amcheck --install-missing --heapallindexed --table 'pgbench_*' postgres
        stop
        rm -r mnt/then
    done
}
