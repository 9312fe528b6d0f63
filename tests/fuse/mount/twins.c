#include "tests/fuse/mount/twins.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuse/mount/calls.h"
#include "tests/support/test.h"

enum {
    MAX_DEPTH = 4,
    TRIES_FOR_A_TARGET = 8,
    PAGE = 4 << 10,
    CHUNK = 64 << 10,
    FAR_OFFSET = 36 * CHUNK,
};

enum side {
    MOUNT,
    ORDINARY,
    SIDES,
};

struct twins {
    struct call_site sites[SIDES];
    struct rng rng;
    bool traces;
    uint64_t successes;
    uint8_t bytes[CALL_MAX_BYTES];
};

struct twins *twins_open(const char *mount, const char *ordinary, struct rng rng) {
    struct twins *const t = test_alloc(sizeof *t);
    t->rng = rng;
    t->traces = test_setting("VARVE_TRACE", 0);
    for (int side = 0; side < SIDES; side++) {
        struct call_site *const site = &t->sites[side];
        site->root = assert_sys(open(side == MOUNT ? mount : ordinary, O_PATH | O_CLOEXEC));
        for (size_t i = 0; i < CALL_SLOTS; i++) site->slots[i] = -1;
    }
    return t;
}

uint64_t twins_close(struct twins *t) {
    for (int side = 0; side < SIDES; side++) {
        assert_sys(close(t->sites[side].root));
        for (size_t i = 0; i < CALL_SLOTS; i++)
            if (t->sites[side].slots[i] >= 0) assert_sys(close(t->sites[side].slots[i]));
    }
    const uint64_t successes = t->successes;
    free(t);
    return successes;
}

void twins_flush(struct twins *t) {
    const int *const slots = t->sites[MOUNT].slots;
    for (size_t i = 0; i < CALL_SLOTS; i++)
        if (slots[i] >= 0) assert_sys(close(assert_sys(dup(slots[i]))));
}

static struct path random_name(struct rng *rng, bool in_root) {
    static const char *const names[] = {"a",       "b",           "ab",        "A",
                                        "a b\xff", "caf\xc3\xa9", ".snapshots"};
    if (rng_one_in(rng, 50)) return path_format("%0*d", NAME_MAX + rng_one_in(rng, 4), 0);
    return path_format("%s", names[rng_below(rng, VV_COUNT(names) - in_root)]);
}

/* 0 if there is nothing. */
static mode_t type_of(const struct twins *t, const struct path *path) {
    struct stat st;
    const int result = fstatat(t->sites[ORDINARY].root, path->text, &st, AT_SYMLINK_NOFOLLOW);
    return result == 0 ? st.st_mode & S_IFMT : 0;
}

static struct path wander(struct twins *t) {
    struct path path = random_name(&t->rng, true);
    for (int depth = 1; depth < MAX_DEPTH; depth++) {
        const bool descends =
            S_ISDIR(type_of(t, &path)) ? !rng_one_in(&t->rng, 4) : rng_one_in(&t->rng, 50);
        if (!descends) break;
        path = path_join(path.text, random_name(&t->rng, false).text);
    }
    return path;
}

static bool suits(mode_t type, enum call_target target) {
    switch (target) {
    case CALL_ON_NOTHING:
        return type == 0;
    case CALL_ON_FILE:
        return S_ISREG(type);
    case CALL_ON_DIRECTORY:
        return S_ISDIR(type);
    case CALL_ON_EXISTING:
        return type != 0;
    case CALL_ON_ANYTHING:
        break;
    }
    return true;
}

static struct path random_path(struct twins *t, enum call_target target) {
    struct path path = wander(t);
    for (int i = 0; i < TRIES_FOR_A_TARGET && !suits(type_of(t, &path), target); i++)
        path = wander(t);
    return path;
}

/* Often at, or a byte beside, the edge of a page or a chunk. */
static uint32_t random_size(struct rng *rng) {
    static const uint32_t limits[] = {100, 100, 2 * PAGE, 2 * PAGE, CHUNK, CALL_MAX_BYTES - 1};
    static const uint32_t units[] = {1, 1, PAGE, CHUNK};
    const uint32_t unit = RNG_PICK(rng, units);
    const uint32_t size = rng_below(rng, RNG_PICK(rng, limits)) / unit * unit;
    return size == 0 ? rng_below(rng, 2) : size - 1 + rng_below(rng, 3);
}

/* Far enough out, now and then, that truncating has more chunks to delete than it names singly. */
static off_t random_offset(struct rng *rng) {
    return random_size(rng) + (rng_one_in(rng, 60) ? FAR_OFFSET : 0);
}

/* Zeros, one letter over and over, or noise: holes, duplicates and what does not compress. */
static vv_slice random_bytes(struct twins *t) {
    const size_t len = VV_MAX(random_size(&t->rng), 1);
    const uint32_t kind = rng_below(&t->rng, 8);
    if (kind < 2)
        memset(t->bytes, kind ? 'x' : 0, len);
    else
        rng_fill(&t->rng, t->bytes, len);
    return slice_of(t->bytes, len);
}

static const struct call *random_call(struct rng *rng) {
    uint32_t total = 0;
    for (size_t i = 0; i < call_count; i++) total += calls[i].weight;
    const struct call *call = calls;
    for (uint32_t left = rng_below(rng, total); left >= call->weight; call++) left -= call->weight;
    return call;
}

void twins_step(struct twins *t) {
    const struct call *const call = random_call(&t->rng);
    struct call_arguments a = {.path = random_path(t, call->path)};
    a.other = random_path(t, call->other);
    a.slot = rng_below(&t->rng, CALL_SLOTS);
    a.choice = (uint32_t)rng_next(&t->rng);
    a.offset = random_offset(&t->rng);
    a.bytes = random_bytes(t);

    int64_t results[SIDES];
    for (int side = 0; side < SIDES; side++) {
        const int64_t result = call->run(&t->sites[side], &a);
        results[side] = result < 0 ? -errno : result;
    }
    if (t->traces || results[MOUNT] != results[ORDINARY])
        print_error("%s \"%s\" \"%s\", slot %u, choice %u, %zu bytes at %jd: %" PRId64
                    " in the mount, %" PRId64 " outside\n",
                    call->name, a.path.text, a.other.text, a.slot, a.choice, a.bytes.len,
                    (intmax_t)a.offset, results[MOUNT], results[ORDINARY]);
    assert_true(results[MOUNT] == results[ORDINARY]);
    t->successes += results[MOUNT] >= 0;
}
