/* Names and scans. */
#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/fs/tables/tables_rig.h"

enum {
    ROWS = 6000 /* More than a listing can mark one by one. */
};

static void test_keys_of_any_bytes_are_escaped(void **state) {
    struct varve *const db = open_store(*state);
    struct varve_table *const t = make_table(db, "t");
    put_version(db, t, (struct varve_column){slice_of("a/b\0%.\xff", 7), F, SLICE_EMPTY}, 1,
                TEXT("1"));
    put_cell(db, t, "..", ".", "2");
    put_cell(db, t, ".prefix", "%", "3");
    close_store(db);
    mounted_enter(*state, NULL);
    assert_prints("cd .tables/t; grep -r . *",
                  "%2E./f/%2E:2\n%2Eprefix/f/%25:3\na%2Fb%00%25.\xff/f/%:1\n");
    assert_text(".tables/t/%61%2fb%00%25.%FF/f/%", "1");
}

static void test_long_keys_are_found_without_a_listing(void **state) {
    struct varve *const db = open_store(*state);
    struct varve_table *const t = make_table(db, "t");
    (void)make_table(db, "copy");
    static const size_t lengths[] = {85, 86, 255, 256, 257, VARVE_MAX_KEY};
    char *const key = test_alloc(VARVE_MAX_KEY + 1);
    for (const char *filler = "k/\x80"; *filler; filler++) {
        for (size_t i = 0; i < VV_COUNT(lengths); i++) {
            memset(key, *filler, lengths[i]);
            key[lengths[i]] = '\0';
            put_cell(db, t, key, key, path_format("%zu\n", lengths[i]).text);
        }
    }
    free(key);
    close_store(db);
    mounted_enter(*state, NULL);
    assert_prints("find .tables/t -type f | tac > paths", "");
    mounted_remount(*state, NULL);
    assert_prints("xargs cat < paths | sort -n | uniq -c | xargs",
                  "3 85 3 86 3 255 3 256 3 257 3 32768\n");
    assert_prints(
        "k=$(printf 'k%.0s' {1..256}); sum=$(printf $k | sha256sum); n=${k::221}%~${sum::32}\n"
        "cd .tables; echo new > t/$n/f/$n; cat t/.range/$n/%/$n/f/$n\n"
        "test ! -e t/${n%?}x; cp -r t/* copy; diff -r t copy; rm -r t/*; ls t",
        "new\n");
}

static void test_more_keys_than_the_daemon_remembers_can_be_read(void **state) {
    struct varve *const db = open_store(*state);
    struct varve_table *const t = make_table(db, "t");
    char *const key = test_alloc(VARVE_MAX_KEY + 1);
    for (int i = 0; i < 600; i++) {
        (void)snprintf(key, VARVE_MAX_KEY + 1, "%0*d", VARVE_MAX_KEY, i);
        put_cell(db, t, "r", key, path_format("%d\n", i).text);
    }
    free(key);
    close_store(db);
    mounted_enter(*state, NULL);
    assert_prints("cd .tables/t/r/f; first=$(ls -U | sed -n 1p); exec 3< $first\n"
                  "ls -U | xargs cat | cmp - <(seq 0 599); cat - $first <&3",
                  "0\n0\n");
}

static void test_prefixes_and_ranges_list_rows_in_key_order(void **state) {
    enter_with_table(*state, NULL);
    assert_prints(
        "cd .tables/t; for r in c ab b a%2F a; do mkdir -p $r/f; echo $r > $r/f/q; done\n"
        "for d in . .prefix/{a,%,z} .range/{ab/c,%/b,b/%,c/a}; do ls -U $d | xargs; done\n"
        "cat .prefix/a/ab/f/q; test ! -e .prefix/a/b; test ! -e .range/a/b/b\n"
        "rm -r .prefix/a/*; ls",
        "a a%2F ab b c\na a%2F ab\na a%2F ab b c\n\nab b\na a%2F ab\nb c\n\nab\nb\nc\n");
}

static struct path numbered(int i) {
    return path_format("key-%08d", i);
}

/* As many rows as columns in the first of them. */
static void enter_with_many(struct mount_rig *rig) {
    struct varve *const db = open_store(rig);
    struct varve_table *const t = make_table(db, "t");
    for (int i = 0; i < ROWS; i++) {
        put_cell(db, t, numbered(i).text, numbered(0).text, "");
        put_cell(db, t, numbered(0).text, numbered(i).text, "");
    }
    close_store(db);
    mounted_enter(rig, NULL);
}

static void assert_next(DIR *listing, const char *name) {
    const struct dirent *const entry = readdir(listing);
    assert_non_null(entry);
    assert_string_equal(entry->d_name, name);
}

/* Between two reads, removes a name that has been listed and adds one before all. */
static void check_places_hold(const char *dir, const char *script) {
    static long places[ROWS];
    DIR *const listing = opendir(dir);
    assert_non_null(listing);
    assert_next(listing, ".");
    assert_next(listing, "..");
    for (int i = 0; i < ROWS; i++) {
        places[i] = telldir(listing);
        assert_next(listing, numbered(i).text);
        if (i == 10) assert_prints(script, "");
    }
    assert_null(readdir(listing));
    for (int i = ROWS - 1; i > 10; i -= 97) {
        seekdir(listing, places[i]);
        assert_next(listing, numbered(i).text);
    }
    rewinddir(listing);
    assert_next(listing, ".");
    assert_next(listing, "..");
    assert_next(listing, "a");
    assert_sys(closedir(listing));
}

static void test_listing_keeps_its_places_through_changes(void **state) {
    enter_with_many(*state);
    check_places_hold(".tables/t", "cd .tables/t; rm -r key-0000000[1-5]; mkdir -p a/f; : > a/f/q");
    check_places_hold(".tables/t/key-00000000/f",
                      "cd .tables/t/key-00000000/f; rm key-0000000[1-5]; : > a");
}

static void test_listed_inode_numbers_match_and_outlast_the_mount(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("mkdir -p .tables/t/r/f; : > .tables/t/r/f/q", "");
    const ino_t cell = listed_as(".tables/t/r/f", "q");
    assert_int_equal(listed_as(".tables/t", "r"), stat_of(".tables/t/r").st_ino);
    assert_int_not_equal(stat_of(".snapshots/now/.tables/t/r/f/q").st_ino, cell);
    mounted_remount(*state, NULL);
    assert_int_equal(stat_of(".tables/t/r/f/q").st_ino, cell);
}

static void test_row_comes_back_while_its_old_directory_is_in_use(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("t=$PWD/.tables/t; mkdir -p $t/r/f; cd $t/r/f; rm -r $t/r\n"
                  "mkdir -p $t/r/f; echo x > $t/r/f/q; cat $t/r/f/q",
                  "x\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_keys_of_any_bytes_are_escaped),
        MOUNTED_TEST(test_long_keys_are_found_without_a_listing),
        MOUNTED_TEST(test_more_keys_than_the_daemon_remembers_can_be_read),
        MOUNTED_TEST(test_prefixes_and_ranges_list_rows_in_key_order),
        MOUNTED_TEST(test_listing_keeps_its_places_through_changes),
        MOUNTED_TEST(test_listed_inode_numbers_match_and_outlast_the_mount),
        MOUNTED_TEST(test_row_comes_back_while_its_old_directory_is_in_use),
    };
    return RUN_TESTS(tests);
}
