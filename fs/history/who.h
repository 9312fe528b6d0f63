/* Who made a change, and which changes a user has chosen by that.
 *
 * Each commit that changes an inode writes its attributes, and with them fs_attr.actor. A change of
 * names writes those of the inode and of the directories. Buffered writes are committed before
 * another actor's change, so one commit has one actor. What writes no attributes is housekeeping:
 * marking a saved version, deleting an orphan, and filling a staged copy. */
#pragma once

#include "fs/core/actor_rows.h"
#include "fs/history/paths.h"

/* Zeroed, it chooses every change. Each field that is set narrows the choice. */
struct who {
    uint32_t run; /* With the runs within it. */
    bool has_user;
    uint32_t uid;
    const char *program; /* With what it has started. */
    int64_t since;       /* Only later changes. */
    int64_t until;       /* Only changes up to and at this time. */
    bool after_exit;     /* Also what the run did after its command had exited. */
};

static inline bool who_names_actors(const struct who *who) {
    return who->run || who->has_user || who->program;
}

/* Looks actors up, through a cache of bounded size. One thread at a time. It borrows the rows and
 * the program's name. -ENOENT if there is no such run. */
struct who_matcher;
int who_open(const struct rows *rows, const struct who *who, struct who_matcher **out,
             vv_error *err);
void who_close(struct who_matcher *m); /* Accepts NULL. */

enum who_verdict {
    WHO_OTHER,
    WHO_CHOSEN,
    WHO_AFTER_EXIT, /* It would be chosen if `after_exit` were set. */
};

/* Returns the who_verdict on a change by that actor, committed at that time. */
int who_judge(struct who_matcher *m, uint32_t actor, int64_t time, vv_error *err);

/* Returns 1 and the actor, which is valid until the next call on the matcher; or 0 if it is
 * unknown. Two numbers may stand for equal actors: compare their actor_fingerprint. */
int who_get_actor(struct who_matcher *m, uint32_t number, const struct actor **out, vv_error *err);

/* Returns 1 and the run, or 0. */
int who_get_run(struct who_matcher *m, uint32_t number, struct run *out, vv_error *err);

/* A time such that every chosen change is later: `since`, or just before the run's start. It need
 * not be readable, and is 0 if neither is set. */
int64_t who_since(const struct who_matcher *m);

/* Sets *out to a time such that no chosen change that has been committed is later, those after a
 * run's exit included; or to VARVE_FOREVER. It need not be readable. It reads every actor. */
int who_until(struct who_matcher *m, int64_t *out, vv_error *err);

/* Visits, in order and once each, the ids of all inodes that the chosen changes up to `as_of` have
 * touched, those after a run's exit too. Some that it visits are untouched, or never existed. The
 * caller pins `as_of`. With a run the cost grows with that run's changes alone, and otherwise with
 * everybody's since `since`. */
typedef int who_inode_visitor(void *context, uint64_t id, vv_error *err);
int who_list_inodes(struct who_matcher *m, int64_t as_of, who_inode_visitor *visit, void *context,
                    vv_error *err);

/* ---- Runs ---- */

/* Whether a run without an end is still going on, as far as this machine can tell. If not, its
 * supervisor was killed or the machine went down. */
bool who_is_running(const struct rows *rows, const struct run *run);

/* Zeroed, it lets every run be named. Otherwise it is asked about other users' runs. */
struct run_filter {
    int (*may_name)(const void *context, uint32_t run, vv_error *err);
    const void *context;
};

/* Finds a run by what a user has typed: a number; a name, for that user's newest that has it, or
 * else anybody's; or "last", for that user's run that finished last, undos excluded. -ENOENT says
 * which is missing. */
int who_find_run(const struct rows *rows, const char *text, uint32_t uid, struct run_filter filter,
                 struct run *out, vv_error *err);
