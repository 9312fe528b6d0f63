/* A whole tree as text, one line an entry, so that trees can be kept and compared. */
#pragma once

enum {
    LISTING_OLD_SECONDS = 1000000000 /* A time before this was set on purpose. */
};

enum listing_times {
    LISTING_OLD_TIMES, /* The only ones on which two filesystems can agree. */
    LISTING_ALL_TIMES,
};

/* Has names, types, modes, owners, times, hard links, targets and a hash of each file's bytes. The
 * caller frees it. */
char *listing_of(const char *root, enum listing_times times);

/* Fails the test with the first line that differs. */
void assert_tree_matches(const char *root, enum listing_times times, const char *listing);
