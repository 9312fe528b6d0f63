#include "fs/history/bursts.h"

#include <stdlib.h>

#include "base/list.h"

enum {
    MAX_WAITING = 1 << 12
};

struct open_burst {
    struct link in_queue;
    struct burst burst;
    char *path;
    char program[];
};

struct grouping {
    struct who_matcher *actors;
    const struct actor *asker;
    burst_visitor *visit;
    void *context;
    vv_error *err;
    struct link queue; /* In order of their first events. */
    size_t count;
};

/* ---- Whose event it is ---- */

/* Whether it starts programs that have nothing to do with each other. */
static bool is_launcher(const struct grouping *g, const char *program) {
    static const char *const names[] = {"bash",  "zsh",     "fish",         "ksh",         "csh",
                                        "tcsh",  "tmux",    "tmux: server", "screen",      "sshd",
                                        "login", "su",      "sudo",         "doas",        "cron",
                                        "crond", "systemd", "init",         "sshd-session"};
    for (size_t i = 0; i < VV_COUNT(names); i++)
        if (strcmp(program, names[i]) == 0) return true;
    return actor_has_program(g->asker, program);
}

/* The command that a user would say made the change: the highest program below the nearest
 * launcher. Build tools run their steps through sh, so sh is passed over. It does not count as a
 * launcher even if it is among the asker's own programs. */
static const char *command_of(const struct grouping *g, const struct actor *actor) {
    const char *command = actor_program(actor);
    for (const char *at = command; at; at = actor_next_program(actor, at)) {
        if (strcmp(at, "sh") == 0 || strcmp(at, "dash") == 0) continue;
        if (is_launcher(g, at)) break;
        command = at;
    }
    return command;
}

static bool same_author(const struct burst *a, const struct burst *b) {
    return a->has_actor == b->has_actor && a->uid == b->uid && a->run == b->run &&
           a->is_after_exit == b->is_after_exit &&
           strcmp(a->program ? a->program : "", b->program ? b->program : "") == 0;
}

/* ---- The queue ---- */

static struct open_burst *burst_at(struct link *item) {
    return VV_CONTAINER(item, struct open_burst, in_queue);
}

static bool has_ended(const struct burst *burst, int64_t now) {
    return now - burst->last > BURST_MAX_PAUSE_NS || now - burst->first > BURST_MAX_NS;
}

/* Takes off the queue those that have ended by then. Visits them until that returns other than 0,
 * which `rc` may say has happened. */
static int close_bursts(struct grouping *g, int64_t now, int rc) {
    for (struct link *at = g->queue.next; at != &g->queue; g->count--) {
        struct open_burst *const first = burst_at(at);
        if (!has_ended(&first->burst, now) && g->count < MAX_WAITING) break;
        at = at->next;
        if (rc == 0) rc = g->visit(g->context, &first->burst);
        list_remove(&first->in_queue);
        free(first->path);
        free(first);
    }
    return rc;
}

static struct open_burst *find_or_open(struct grouping *g, const struct burst *author,
                                       const struct log_event *event) {
    for (struct link *at = g->queue.prev; at != &g->queue; at = at->prev) {
        if (!same_author(&burst_at(at)->burst, author)) continue;
        if (!has_ended(&burst_at(at)->burst, event->time)) return burst_at(at);
        break;
    }
    const size_t size = author->program ? strlen(author->program) + 1 : 0;
    struct open_burst *const added = malloc(sizeof *added + size);
    char *const path = added ? strdup(event->path) : NULL;
    if (!path) {
        free(added);
        return NULL;
    }
    added->burst = *author;
    added->burst.first = event->time;
    added->burst.path = added->path = path;
    added->burst.is_directory = event->is_directory;
    if (author->program) added->burst.program = memcpy(added->program, author->program, size);
    list_append(&g->queue, &added->in_queue);
    g->count++;
    return added;
}

static void widen(struct open_burst *open, const char *path) {
    while (!fs_path_is_within(path, open->path)) {
        char *const slash = strrchr(open->path, '/');
        *(slash ? slash : open->path) = '\0';
    }
    if (strcmp(path, open->path) != 0) open->burst.is_directory = true;
}

static int add_event(void *context, const struct log_event *event) {
    struct grouping *const g = context;
    const struct actor *actor = NULL;
    int rc = who_get_actor(g->actors, event->actor, &actor, g->err);
    if (rc >= 0) rc = close_bursts(g, event->time, 0);
    if (rc != 0) return rc;
    struct burst author = {0};
    if (actor)
        author = (struct burst){.has_actor = true,
                                .uid = actor->uid,
                                .run = actor->run,
                                .is_after_exit = actor->exited & 1,
                                .program = actor->run ? NULL : command_of(g, actor)};
    struct open_burst *const open = find_or_open(g, &author, event);
    if (!open) return vv_fail_memory(g->err);
    open->burst.last = event->time;
    open->burst.counts[event->kind]++;
    widen(open, event->path);
    return 0;
}

int history_log_bursts(const struct rows *rows, const struct log_request *request,
                       const struct actor *asker, burst_visitor *visit, void *context,
                       vv_error *err) {
    struct grouping g = {.asker = asker, .visit = visit, .context = context, .err = err};
    list_init(&g.queue);
    struct log_request events = *request;
    events.visit = add_event;
    events.context = &g;
    int rc = who_open(rows, &(struct who){0}, &g.actors, err);
    if (rc == 0) rc = history_log(rows, &events, err);
    who_close(g.actors);
    return close_bursts(&g, VARVE_FOREVER, rc);
}
