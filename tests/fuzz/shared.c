/* The request of a user other than a mount's owner, as the daemon would admit and answer it. */
#include <unistd.h>

#include "fuse/daemon/other_user.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/kernel/mounts.h"
#include "table/embedded.h"
#include "tests/fuzz/target.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

#define SECRET "secret" /* In the names and contents that are closed to the user. */

enum {
    ANN = 61001,
    BOB = 61002,
};

/* ---- Seeds ---- */

static void seed_with(const Wire__Request *request, seed_visitor *add_seed) {
    struct buf body = {0};
    wire_pack(&request->base, &body);
    add_seed(buf_slice(&body));
    buf_free(&body);
}

static void seed_each_kind(const char *named, const char *pattern, Wire__When *when, Wire__Who *who,
                           seed_visitor *add_seed) {
    char *path = wire_string(named);
    char *glob = wire_string(pattern);
    const Wire__Request *const requests[] = {
        WIRE_REQUEST(LOG, .log = WIRE_NEW(log, .path = path, .excludes = &glob, .n_excludes = 1)),
        WIRE_REQUEST(LOG, .log = WIRE_NEW(log, .path = path, .who = who, .has_wants_bursts = true,
                                          .wants_bursts = true, .askers = &glob, .n_askers = 1)),
        WIRE_REQUEST(DIFF, .diff = WIRE_NEW(diff, .path = path, .who = who)),
        WIRE_REQUEST(DIFF,
                     .diff = WIRE_NEW(diff, .path = path, .from = when, .has_wants_patches = true,
                                      .wants_patches = true, .has_wants_hunks = true,
                                      .wants_hunks = true),
                     .target_dir = glob, .target_shown = path),
        WIRE_REQUEST(RESTORE, .restore = WIRE_NEW(restore, .path = path, .at = when,
                                                  .more_paths = &glob, .n_more_paths = 1)),
        WIRE_REQUEST(RESTORE, .restore = WIRE_NEW(restore, .path = path, .at = when,
                                                  .to = wire_string("ann/copy"))),
        WIRE_REQUEST(RESTORE, .restore = WIRE_NEW(restore, .path = path, .at = when,
                                                  .excludes = &glob, .n_excludes = 1,
                                                  .exclude_texts = &glob, .n_exclude_texts = 1,
                                                  .mount_points = &glob, .n_mount_points = 1)),
        WIRE_REQUEST(UNDO, .undo = WIRE_NEW(undo, .paths = &path, .n_paths = 1, .who = who)),
    };
    for (size_t i = 0; i < VV_COUNT(requests); i++) seed_with(requests[i], add_seed);
}

static void start(seed_visitor *add_seed) {
    Wire__When *const then = WIRE_NEW(when, .text = wire_string("then"));
    Wire__When *const now =
        WIRE_NEW(when, .text = wire_string("now"), .kind_case = WIRE__WHEN__KIND_AGE, .age = 1);
    seed_each_kind("", "*/[a-z]?", then, WIRE_NEW(who, .run = wire_string("job")), add_seed);
    seed_each_kind("ann", "sub", then, WIRE_NEW(who, .since = then, .until = now), add_seed);
    seed_each_kind("ann/moved", "ann/file", now,
                   WIRE_NEW(who, .has_uid = true, .uid = BOB, .program = wire_string("sh")),
                   add_seed);

    /* A mutation seldom lengthens a string, since the lengths around it must change too. */
    char overlong[PATH_MAX + 2] = "";
    memset(overlong, 'x', sizeof overlong - 1);
    seed_each_kind("ann", overlong, then, WIRE_NEW(who, .since = then, .program = overlong),
                   add_seed);
    seed_each_kind("ann", "*", WIRE_NEW(when, .text = overlong), WIRE_NEW(who, .run = overlong),
                   add_seed);
    seed_with(WIRE_REQUEST(LIST_RUNS, .list_runs = wire_empty()), add_seed);
    seed_with(WIRE_REQUEST(FIND_RUN, .find_run = wire_string("last")), add_seed);
}

/* ---- The store ---- */

static uint64_t make(struct fs *fs, uint64_t dir, const char *name, uint32_t mode, uid_t user) {
    struct fs_attr made;
    assert_ok(fs_create(fs, (struct fs_name){dir, name},
                        &(struct fs_new){.mode = mode, .uid = user, .gid = user}, &made));
    return made.id;
}

static void put_text(struct fs *fs, uint64_t id, const char *text) {
    assert_ok(fs_open_file(fs, id));
    assert_ok(fs_write(fs, id, 0, slice_of_string(text)));
    fs_release(fs, id);
}

/* Returns a directory that no request may change. */
static uint64_t populate(struct varve *db, struct fs *fs) {
    const uint64_t anns = make(fs, FS_ROOT_ID, "ann", S_IFDIR | 0755, ANN);
    const uint64_t bobs = make(fs, FS_ROOT_ID, "bob", S_IFDIR | 0700, BOB);
    const uint64_t file = make(fs, anns, "file", S_IFREG | 0644, ANN);
    const uint64_t unreadable = make(fs, anns, "unreadable", S_IFREG | 0600, BOB);
    put_text(fs, file, "old\n");
    put_text(fs, unreadable, SECRET "\n");
    put_text(fs, make(fs, bobs, SECRET, S_IFREG | 0644, BOB), "gift\n");
    make(fs, make(fs, anns, "sub", S_IFDIR | 0755, ANN), "pipe", S_IFIFO | 0644, ANN);
    assert_ok(fs_commit(fs, &test_error));
    assert_ok(varve_snapshot_create(db, "then", VARVE_PRESENT, NULL, &test_error));

    actors_act_for(fs, (struct sender){.uid = BOB});
    struct run run = {.name = "job", .program = "sh"};
    assert_ok(actors_begin_run(fs, &run, &test_error));
    put_text(fs, file, "new\n");
    put_text(fs, unreadable, "more " SECRET "\n");
    assert_ok(fs_rename(fs, (struct fs_name){bobs, SECRET}, (struct fs_name){anns, "moved"},
                        FS_RENAME_REPLACE));
    assert_ok(fs_unlink(fs, (struct fs_name){anns, "file"}));
    assert_ok(actors_end_run(fs, run.number, 0, &test_error));
    actor_set_current(NULL);
    return bobs;
}

/* ---- One request ---- */

static bool tells_secret(vv_slice bytes) {
    return bytes.len > 0 && memmem(bytes.ptr, bytes.len, SECRET, strlen(SECRET));
}

static int keep_frames(void *heard, vv_slice frames, vv_error *err) {
    buf_put(heard, frames);
    return buf_check(heard, err);
}

static void answer(struct service service, const Wire__Request *request, struct buf *heard) {
    struct stat proc; /* Any mount in our table can stand for the one that the user came by. */
    assert_sys(stat("/proc", &proc));
    struct other_user user = {
        .peer = {getpid(), ANN, ANN},
        .proof = {.is_given = true, .may_write = true, .device = proc.st_dev, .dir = FS_ROOT_ID}};
    service.sender.uid = service.gid = ANN;
    service.authority = &(struct authority){.refusal = "another user"};
    vv_error err;
    struct reply_stream out = {.write_frames = keep_frames, .context = heard, .err = &err};
    if (other_user_admit(&user, request, &service, &err) < 0 ||
        service_handle(&service, request, &out) < 0)
        buf_put(heard, slice_of_string(err.msg));
    assert_ok(reply_stream_flush(&out));
    buf_free(&out.frames);
    other_user_free(&user);
}

static void run(vv_slice input) {
    Wire__Request *const request = wire__request__unpack(NULL, input.len, input.ptr);
    if (!request) return;
    struct env *const env = mem_env_new(1);
    struct varve *db = NULL;
    assert_ok(embedded_open(env, &(struct varve_options){.mode = VARVE_CREATE_NEW}, EMBEDDED_INLINE,
                            &db, &test_error));
    struct service service = service_for_owner(db, "store");
    assert_ok(mounts_open(db, &service.mounts, &test_error));
    struct fs *const fs = mounts_fs(service.mounts);
    const struct fs_ref closed = fs_live(populate(db, fs));

    struct fs_attr before;
    struct fs_attr after;
    struct buf heard = {0};
    assert_ok(fs_getattr(fs, closed, &before));
    answer(service, request, &heard);
    assert_ok(fs_getattr(fs, closed, &after));
    VV_ASSERT(same_timespec(before.ctime, after.ctime));
    VV_ASSERT(tells_secret(input) || !tells_secret(buf_slice(&heard)));

    buf_free(&heard);
    assert_ok(mounts_close(service.mounts, &test_error));
    assert_ok(varve_close(db, &test_error));
    mem_env_free(env);
    wire__request__free_unpacked(request, NULL);
}

const struct fuzz_target fuzz_shared = {"shared", start, run};
