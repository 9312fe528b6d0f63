/* Extended attributes and ACLs, unmounted. */
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>

#include "fs/core/acl.h"
#include "fs/core/rows.h"
#include "tests/fs/core/fs_rig.h"
#include "tests/support/rng.h"

static uint8_t noise[2 * FS_MAX_XATTR];
static char got[FS_MAX_XATTR];

static void assert_xattr(struct fs_rig *t, struct fs_ref file, const char *name, vv_slice wanted) {
    assert_int_equal(fs_get_xattr(t->fs, file, name, got, sizeof got), wanted.len);
    assert_slice_equal(slice_of(got, wanted.len), wanted);
}

static void assert_no_xattr(struct fs_rig *t, struct fs_ref file, const char *name) {
    assert_int_equal(fs_get_xattr(t->fs, file, name, got, sizeof got), -ENODATA);
}

/* ---- Against an array of values ---- */

static const char *const sorted_names[] = {FS_CAPABILITY_NAME, "security.x", "trusted.x", "user.x",
                                           "user.x\xff"};

struct model {
    int64_t time;
    vv_slice values[VV_COUNT(sorted_names)]; /* A missing one has no pointer. */
};

static void compare(struct fs_rig *t, uint64_t id, const struct model *m) {
    const struct fs_ref file = {id, m->time};
    struct buf names = {0};
    for (size_t i = 0; i < VV_COUNT(sorted_names); i++) {
        if (m->values[i].ptr) {
            assert_xattr(t, file, sorted_names[i], m->values[i]);
            buf_put(&names, slice_of(sorted_names[i], strlen(sorted_names[i]) + 1));
        } else {
            assert_no_xattr(t, file, sorted_names[i]);
        }
    }
    assert_int_equal(fs_list_xattrs(t->fs, file, got, sizeof got), names.len);
    assert_slice_equal(slice_of(got, names.len), buf_slice(&names));
    assert_int_equal(fs_rig_attr(t, file).xattr_list_bytes, names.len);
    buf_free(&names);
}

static void change_one(struct fs_rig *t, uint64_t id, struct model *m, struct rng *rng) {
    static const size_t lengths[] = {0, 1, 20, 20, 5000, FS_MAX_XATTR};
    static const unsigned choices[] = {0, FS_XATTR_CREATE, FS_XATTR_REPLACE};
    const size_t i = rng_below(rng, VV_COUNT(sorted_names));
    vv_slice *const value = &m->values[i];
    if (rng_one_in(rng, 2)) {
        assert_int_equal(fs_remove_xattr(t->fs, id, sorted_names[i]), value->ptr ? 0 : -ENODATA);
        *value = SLICE_EMPTY;
        return;
    }
    const unsigned flags = RNG_PICK(rng, choices);
    const size_t len = RNG_PICK(rng, lengths);
    const vv_slice next = slice_of(noise + rng_below(rng, FS_MAX_XATTR), len);
    const int refusal = value->ptr ? -EEXIST : -ENODATA;
    const bool is_refused = flags == (value->ptr ? FS_XATTR_CREATE : FS_XATTR_REPLACE);
    assert_int_equal(fs_set_xattr(t->fs, id, sorted_names[i], next, flags),
                     is_refused ? refusal : 0);
    if (!is_refused) *value = next;
}

static void test_xattrs_match_an_array_now_and_in_the_past(void **state) {
    struct fs_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    const uint64_t id = fs_rig_mkdir(t, IN_ROOT("d"));
    struct model present = {0};
    struct model past = {.time = fs_rig_moment(t)};
    for (int step = 0; step < 1500; step++) {
        change_one(t, id, &present, &rng);
        if (rng_one_in(&rng, 100)) fs_rig_kill(t);
        compare(t, id, &present);
        if (!rng_one_in(&rng, 20)) continue;
        compare(t, id, &past);
        past = present;
        past.time = fs_rig_moment(t);
    }
}

static void test_xattrs_past_a_limit_are_refused_and_the_rest_go_with_the_inode(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_mkdir(t, IN_ROOT("d"));
    assert_int_equal(fs_set_xattr(t->fs, id, "user.", SLICE_EMPTY, 0), -EINVAL);
    assert_int_equal(fs_set_xattr(t->fs, id, "system.x", SLICE_EMPTY, 0), -EOPNOTSUPP);
    assert_int_equal(fs_set_xattr(t->fs, id, "user.x", slice_of(noise, FS_MAX_XATTR + 1), 0),
                     -E2BIG);
    char name[FS_MAX_NAME + 1];
    for (unsigned i = 0; i < FS_MAX_XATTR / sizeof name; i++) {
        (void)snprintf(name, sizeof name, "user.%0250u", i);
        assert_ok(fs_set_xattr(t->fs, id, name, SLICE_EMPTY, 0));
    }
    assert_int_equal(fs_set_xattr(t->fs, id, "user.x", SLICE_EMPTY, 0), -ENOSPC);
    assert_ok(fs_set_xattr(t->fs, id, name, slice_of_string("replaced"), 0));
    assert_int_equal(fs_get_xattr(t->fs, fs_live(id), name, got, 1), -ERANGE);
    assert_int_equal(fs_list_xattrs(t->fs, fs_live(id), got, sizeof got), FS_MAX_XATTR);

    assert_ok(fs_rmdir(t->fs, IN_ROOT("d")));
    fs_rig_kill(t);
    assert_int_equal(fs_rig_count_cells(t, id, FAMILY_BIT(FAMILY_XATTR)), 0);
}

/* ---- ACLs ---- */

struct acl {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[5];
};

/* Has that mode, and gives user 7 everything and the group r-x, both under the mask. */
static struct acl acl_with_mode(uint16_t mode) {
    return (struct acl){{htole32(POSIX_ACL_XATTR_VERSION)},
                        {{htole16(ACL_USER_OBJ), htole16(mode >> 6), UINT32_MAX},
                         {htole16(ACL_USER), htole16(07), htole32(7)},
                         {htole16(ACL_GROUP_OBJ), htole16(05), UINT32_MAX},
                         {htole16(ACL_MASK), htole16(mode >> 3 & 07), UINT32_MAX},
                         {htole16(ACL_OTHER), htole16(mode & 07), UINT32_MAX}}};
}

static void assert_access(struct fs_rig *t, uint64_t id, uint16_t mode) {
    const struct acl acl = acl_with_mode(mode & ACCESSPERMS);
    assert_int_equal(fs_rig_attr(t, fs_live(id)).mode & ALLPERMS, mode);
    assert_xattr(t, fs_live(id), ACL_ACCESS_NAME, slice_of(&acl, sizeof acl));
}

static void test_access_acl_and_mode_follow_each_other(void **state) {
    struct fs_rig *const t = *state;
    const uint64_t id = fs_rig_create(t, IN_ROOT("f"), "");
    struct acl acl = acl_with_mode(0731);
    const vv_slice whole = slice_of(&acl, sizeof acl);
    for (size_t len = 0; len < sizeof acl; len++)
        assert_int_equal(fs_set_xattr(t->fs, id, ACL_ACCESS_NAME, slice_of(&acl, len), 0), -EINVAL);
    assert_int_equal(fs_set_xattr(t->fs, id, ACL_DEFAULT_NAME, whole, 0), -EACCES);
    assert_ok(fs_set_xattr(t->fs, id, ACL_ACCESS_NAME, whole, 0));
    assert_access(t, id, 0731);

    struct fs_attr attr = {.mode = 02640};
    assert_ok(fs_setattr(t->fs, id, FS_SET_MODE, &attr, &attr));
    fs_rig_kill(t);
    assert_access(t, id, 02640);

    /* Only the owner, the group and others: the mode says it all. */
    acl.entries[1] = acl.entries[2];
    acl.entries[2] = acl.entries[4];
    const vv_slice plain = slice_of(&acl, sizeof acl - 2 * sizeof acl.entries[0]);
    assert_ok(fs_set_xattr(t->fs, id, ACL_ACCESS_NAME, plain, FS_XATTR_DROP_SETGID));
    assert_int_equal(fs_rig_attr(t, fs_live(id)).mode, S_IFREG | 0751);
    assert_no_xattr(t, fs_live(id), ACL_ACCESS_NAME);
    assert_ok(fs_remove_xattr(t->fs, id, ACL_ACCESS_NAME));
}

static struct fs_attr make(struct fs_rig *t, const char *name, uint32_t mode) {
    struct fs_attr attr;
    const struct fs_new what = {.mode = mode, .umask = 077, .target = "target"};
    assert_ok(fs_create(t->fs, IN_ROOT(name), &what, &attr));
    return attr;
}

static void test_default_acl_is_inherited_in_place_of_the_umask(void **state) {
    struct fs_rig *const t = *state;
    assert_int_equal(make(t, "before", S_IFREG | 0666).mode, S_IFREG | 0600);
    const struct acl acl = acl_with_mode(0771);
    assert_ok(fs_set_xattr(t->fs, FS_ROOT_ID, ACL_DEFAULT_NAME, slice_of(&acl, sizeof acl), 0));
    const uint64_t file = make(t, "file", S_IFREG | 0666).id;
    const uint64_t dir = make(t, "dir", S_IFDIR | 01757).id;
    const struct fs_attr link = make(t, "link", S_IFLNK | 0777);
    fs_rig_kill(t);

    assert_access(t, file, 0660);
    assert_no_xattr(t, fs_live(file), ACL_DEFAULT_NAME);
    assert_access(t, dir, 01751);
    assert_xattr(t, fs_live(dir), ACL_DEFAULT_NAME, slice_of(&acl, sizeof acl));
    assert_int_equal(link.mode, S_IFLNK | 0777);
    assert_int_equal(link.xattr_list_bytes, 0);
}

int main(void) {
    rng_fill(&(struct rng){1}, noise, sizeof noise);
    const struct CMUnitTest tests[] = {
        FS_TEST(test_xattrs_match_an_array_now_and_in_the_past),
        FS_TEST(test_xattrs_past_a_limit_are_refused_and_the_rest_go_with_the_inode),
        FS_TEST(test_access_acl_and_mode_follow_each_other),
        FS_TEST(test_default_acl_is_inherited_in_place_of_the_umask),
    };
    return RUN_TESTS(tests);
}
