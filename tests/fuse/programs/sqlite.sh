# shellcheck shell=bash
# SQLite in WAL mode, which takes locks and shared mappings: two writers, then a VACUUM.
# shellcheck source=tests/fuse/programs/common.sh
source "$SOURCE_DIR/tests/fuse/programs/common.sh"
need sqlite3

rounds=300

sql() {
    sqlite3 -bail -cmd '.timeout 60000' mnt/test.db "$@"
}

# Each transaction builds on the last, whoever made it, so a lost update breaks the numbering.
write() {
    for ((i = 0; i < rounds; i++)); do
        echo "BEGIN IMMEDIATE;
              UPDATE counter SET n = n + 1;
              INSERT INTO log SELECT n, $1, printf('%.*c', n * 13, 'x') FROM counter;
              COMMIT;
              SELECT count(*) FROM log WHERE writer = $1;"
        ((i % 10)) || echo ".shell sleep 0.01" # Lets the other in.
    done | sql -cmd 'PRAGMA synchronous = FULL' -cmd 'PRAGMA wal_autocheckpoint = 50' | tail -n 1
}

use() {
    same "$(sql 'PRAGMA journal_mode = WAL')" wal
    sql 'CREATE TABLE counter (n); INSERT INTO counter VALUES (0);
         CREATE TABLE log (n INTEGER PRIMARY KEY, writer, padding);
         CREATE TABLE ballast AS SELECT randomblob(3000000)'
    write 1 >first &
    write 2 >second
    wait $!
    same "$(<first) $(<second)" "$rounds $rounds"

    before=$(stat -c %s mnt/test.db)
    sql 'DROP TABLE ballast; VACUUM'
    (($(stat -c %s mnt/test.db) < before))
}

check() {
    same "$(sql 'PRAGMA integrity_check')" ok
    same "$(sql "SELECT count(*), max(n) FROM log WHERE padding = printf('%.*c', n * 13, 'x')")" \
        "$((2 * rounds))|$((2 * rounds))"
    same "$(sql 'SELECT count(*) > 1 FROM log a JOIN log b ON b.n = a.n + 1
                 WHERE a.writer != b.writer')" 1
}
