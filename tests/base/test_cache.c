#include <stdatomic.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/thread.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

enum {
    ITEM_BYTES = 10000,
    ROOM = 3, /* For this many items. */
    CAPACITY_BYTES = ROOM * ITEM_BYTES + ITEM_BYTES / 2,
};

struct page {
    struct cache_item item;
    uint64_t number;
};

static atomic_int pages_alive;

static void destroy_page(struct cache_item *item) {
    pages_alive--;
    free(VV_CONTAINER(item, struct page, item));
}

static struct cache_key key_of(uint64_t number) {
    return (struct cache_key){number / 2, number % 2};
}

static struct cache_item *add_held(struct cache *c, uint64_t number) {
    struct page *const page = test_alloc(sizeof *page);
    *page = (struct page){{.bytes = ITEM_BYTES, .destroy = destroy_page}, number};
    pages_alive++;
    return cache_add(c, key_of(number), &page->item);
}

static void add(struct cache *c, uint64_t number) {
    cache_release(c, add_held(c, number));
}

static bool use(struct cache *c, uint64_t number) {
    struct cache_item *const item = cache_find(c, key_of(number));
    if (item) cache_release(c, item);
    return item != NULL;
}

static int setup(void **state) {
    struct cache *c = NULL;
    assert_ok(cache_new(CAPACITY_BYTES, &c, &test_error));
    *state = c;
    return 0;
}

static int teardown(void **state) {
    cache_free(*state);
    return pages_alive == 0 ? 0 : -1;
}

static void test_cache_drops_the_least_recently_used(void **state) {
    struct cache *const c = *state;
    for (uint64_t i = 0; i < ROOM; i++) add(c, i);
    assert_true(use(c, 0));
    add(c, ROOM);
    for (uint64_t i = 0; i <= ROOM; i++) assert_int_equal(use(c, i), i != 1);
    assert_int_equal(pages_alive, ROOM);
    assert_in_range(cache_used_bytes(c), ROOM * ITEM_BYTES, CAPACITY_BYTES);
}

static void test_cache_keeps_held_items_beyond_its_bound(void **state) {
    struct cache *const c = *state;
    struct cache_item *held[2 * ROOM];
    for (size_t i = 0; i < VV_COUNT(held); i++) held[i] = add_held(c, i);
    for (size_t i = 0; i < VV_COUNT(held); i++) assert_true(use(c, i));
    for (size_t i = 0; i < VV_COUNT(held); i++) cache_release(c, held[i]);
    assert_int_equal(pages_alive, ROOM);
}

static void test_cache_keeps_the_first_of_two_items_with_one_key(void **state) {
    struct cache *const c = *state;
    struct cache_item *const first = add_held(c, 7);
    assert_ptr_equal(add_held(c, 7), first);
    assert_int_equal(pages_alive, 1);
    cache_release(c, first);
    for (uint64_t i = 0; i < ROOM; i++) add(c, i);
    assert_true(use(c, 7));
    cache_release(c, first);
}

struct user {
    struct cache *cache;
    struct rng rng;
    pthread_t thread;
    int mix_ups;
};

static void *use_at_random(void *argument) {
    struct user *const u = argument;
    for (int i = 0; i < 20000; i++) {
        const uint64_t number = rng_below(&u->rng, 2 * ROOM);
        struct cache_item *item = cache_find(u->cache, key_of(number));
        if (!item) item = add_held(u->cache, number);
        u->mix_ups += VV_CONTAINER(item, struct page, item)->number != number;
        cache_release(u->cache, item);
    }
    return NULL;
}

static void test_cache_gives_each_thread_the_item_it_asked_for(void **state) {
    struct rng rng = rng_for_test(1);
    struct user users[4];
    for (size_t i = 0; i < VV_COUNT(users); i++) {
        users[i] = (struct user){.cache = *state, .rng = rng_fork(&rng)};
        assert_ok(thread_start(&users[i].thread, "user", use_at_random, &users[i], &test_error));
    }
    for (size_t i = 0; i < VV_COUNT(users); i++) pthread_join(users[i].thread, NULL);
    for (size_t i = 0; i < VV_COUNT(users); i++) assert_int_equal(users[i].mix_ups, 0);
    assert_in_range(pages_alive, 1, ROOM);
}

#define CACHE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        CACHE_TEST(test_cache_drops_the_least_recently_used),
        CACHE_TEST(test_cache_keeps_held_items_beyond_its_bound),
        CACHE_TEST(test_cache_keeps_the_first_of_two_items_with_one_key),
        CACHE_TEST(test_cache_gives_each_thread_the_item_it_asked_for),
    };
    return RUN_TESTS(tests);
}
