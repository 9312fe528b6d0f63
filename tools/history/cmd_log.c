#include <unistd.h>

#include "fs/core/processes.h"
#include "fs/history/visibility.h"
#include "fs/views/time_text.h"
#include "tools/history/exclude_flag.h"
#include "tools/history/shown_paths.h"
#include "tools/history/who_flags.h"

static const struct flag who_flag = {"who", 0, NULL, "add the user, the program and the run"};
static const struct flag deleted_flag = {"deleted", 0, NULL, "only deletions"};
static const struct flag summary_flag = {"summary", 0, NULL,
                                         "one line for each actor's burst of changes"};

static const char *const words[] = {
    [WIRE__EVENT__KIND__EXISTED] = "existed",       [WIRE__EVENT__KIND__CREATED] = "created",
    [WIRE__EVENT__KIND__SAVED] = "saved",           [WIRE__EVENT__KIND__WRITTEN] = "written",
    [WIRE__EVENT__KIND__ATTRIBUTES] = "attributes", [WIRE__EVENT__KIND__RENAMED] = "renamed",
    [WIRE__EVENT__KIND__DELETED] = "deleted",
};

struct logging {
    Wire__Log request;
    struct who_flags who;
    struct user_path operand;
    struct exclude_list excludes;
    struct shown_paths paths;
    struct actor asker;
    VEC(char *) askers; /* They point into that. */
};

static const char *word_for(Wire__Event__Kind kind) {
    return (size_t)kind < VV_COUNT(words) ? words[kind] : "changed";
}

static uint64_t count_of(const Wire__Burst *burst, size_t kind) {
    return kind < burst->n_counts ? burst->counts[kind] : 0;
}

static bool has_size(const Wire__Event *event) {
    return !event->is_directory && event->size != SIZE_HIDDEN;
}

/* ---- Text ---- */

static void print_time(int64_t ns, const char *after) {
    char time[TIME_TEXT_SIZE];
    time_format(ns, time);
    printf("%s%s", time, after);
}

static int print_column(const char *before, const char *text, vv_error *err) {
    fputs(before, stdout);
    return output_text(text, err);
}

static int print_author(const Wire__Author *author, vv_error *err) {
    if (print_column("\t", author ? who_user_name(author->uid) : "unknown", err) < 0 ||
        print_column("\t", author && author->program ? author->program : "unknown", err) < 0)
        return vv_error_code(err);
    if (!author || !author->has_run) return print_column("\t", "-", err);
    printf("\t%" PRIu32, author->run);
    if (author->run_name) {
        if (print_column(" (", author->run_name, err) < 0) return vv_error_code(err);
        putchar(')');
    }
    if (author->is_after_exit) fputs(" after exit", stdout);
    return 0;
}

static int print_event(void *context, const Wire__Reply *reply, vv_error *err) {
    struct logging *const l = context;
    const Wire__Event *const event = reply->event;
    print_time(event->time, "\t");
    if (!has_size(event))
        printf("%s\t-", word_for(event->kind));
    else
        printf("%s\t%" PRIu64, word_for(event->kind), event->size);
    if ((event->old_path &&
         shown_path_column(&l->paths, event->old_path, event->is_directory, err) < 0) ||
        shown_path_column(&l->paths, event->path, event->is_directory, err) < 0 ||
        (l->request.wants_actors && print_author(event->author, err) < 0))
        return vv_error_code(err);
    putchar('\n');
    return 0;
}

static int print_burst(void *context, const Wire__Reply *reply, vv_error *err) {
    struct logging *const l = context;
    const Wire__Burst *const burst = reply->burst;
    print_time(burst->first, "\t");
    print_time(burst->last, "");
    const char *separator = "\t";
    for (size_t kind = 0; kind < VV_COUNT(words); kind++) {
        if (count_of(burst, kind) == 0) continue;
        printf("%s%" PRIu64 " %s", separator, count_of(burst, kind), words[kind]);
        separator = ", ";
    }
    if (shown_path_column(&l->paths, burst->path, burst->is_directory, err) < 0 ||
        print_author(burst->author, err) < 0)
        return vv_error_code(err);
    putchar('\n');
    return 0;
}

/* ---- JSON ---- */

enum {
    AUTHOR_FIELDS = 6
};

static json_t *text_json(const char *text) {
    return text ? output_json_path(text) : json_null();
}

/* Fills the last fields, which the caller has left for that. */
static int print_with_author(struct output_field *fields, size_t count, const Wire__Author *author,
                             vv_error *err) {
    const struct output_field added[AUTHOR_FIELDS] = {
        {"user", text_json(author ? who_user_name(author->uid) : NULL)},
        {"uid", author ? output_json_number(author->uid) : json_null()},
        {"program", text_json(author ? author->program : NULL)},
        {"run", author && author->has_run ? output_json_number(author->run) : json_null()},
        {"run_name", text_json(author ? author->run_name : NULL)},
        {"after_exit", json_boolean(author && author->is_after_exit)},
    };
    memcpy(fields + count - AUTHOR_FIELDS, added, sizeof added);
    return output_json_line(output_json_object(fields, count), err);
}

static int print_event_json(void *context, const Wire__Reply *reply, vv_error *err) {
    struct logging *const l = context;
    const Wire__Event *const event = reply->event;
    struct output_field fields[5 + AUTHOR_FIELDS] = {
        {"time", output_json_time(event->time)},
        {"event", json_string(word_for(event->kind))},
        {"path", shown_path_json(&l->paths, event->path, event->is_directory)},
        {"old_path", shown_path_json(&l->paths, event->old_path, event->is_directory)},
        {"size", has_size(event) ? output_json_number(event->size) : json_null()},
    };
    return print_with_author(fields, VV_COUNT(fields), event->author, err);
}

static int print_burst_json(void *context, const Wire__Reply *reply, vv_error *err) {
    struct logging *const l = context;
    const Wire__Burst *const burst = reply->burst;
    struct output_field counts[VV_COUNT(words)];
    for (size_t kind = 0; kind < VV_COUNT(words); kind++)
        counts[kind] =
            (struct output_field){words[kind], output_json_number(count_of(burst, kind))};
    struct output_field fields[4 + AUTHOR_FIELDS] = {
        {"time", output_json_time(burst->first)},
        {"end", output_json_time(burst->last)},
        {"events", output_json_object(counts, VV_COUNT(counts))},
        {"path", shown_path_json(&l->paths, burst->path, burst->is_directory)},
    };
    return print_with_author(fields, VV_COUNT(fields), burst->author, err);
}

/* ---- The request ---- */

static uint32_t choose_no_run(void *context, uint32_t inherited, uint64_t tag, uint32_t uid) {
    (void)context;
    (void)inherited;
    (void)tag;
    (void)uid;
    return 0;
}

static int find_askers(struct logging *l, vv_error *err) {
    struct processes *const processes = processes_new(choose_no_run, NULL);
    if (!processes) return vv_fail_memory(err);
    processes_describe(processes, getppid(), &l->asker);
    processes_free(processes);
    for (const char *name = NULL; (name = actor_next_program(&l->asker, name));)
        if (!VEC_PUSH(&l->askers, wire_string(name))) return vv_fail_memory(err);
    l->request.n_askers = l->askers.len;
    l->request.askers = l->askers.at;
    return 0;
}

static int read_arguments(const struct arguments *arguments, struct logging *l, vv_error *err) {
    Wire__Log *const request = &l->request;
    if (who_flags_parse(arguments, USER_TIME_TO_READ, &l->who, err) < 0 ||
        user_path_resolve(arguments->operands[0], USER_PATH_READ, &l->operand, err) < 0 ||
        exclude_list_read(arguments, &l->operand, NULL, &l->excludes, err) < 0 ||
        shown_paths_init(arguments, &l->operand, &l->paths, err) < 0)
        return vv_error_code(err);
    request->path = l->operand.path;
    request->who = &l->who.who;
    request->n_excludes = l->excludes.globs.len;
    request->excludes = l->excludes.globs.at;
    request->has_only_deletions = request->only_deletions =
        arguments_find(arguments, &deleted_flag) != NULL;
    request->has_wants_actors = request->wants_actors =
        arguments_find(arguments, &who_flag) || arguments_find(arguments, &json_flag);
    request->has_wants_bursts = request->wants_bursts =
        arguments_find(arguments, &summary_flag) != NULL;
    return request->wants_bursts ? find_askers(l, err) : 0;
}

static int ask(struct logging *l, bool wants_json, vv_error *err) {
    struct listener listener = {"reading history", WIRE__REPLY__KIND_EVENT,
                                wants_json ? print_event_json : print_event, l};
    if (l->request.wants_bursts) {
        listener.expected = WIRE__REPLY__KIND_BURST;
        listener.visit = wants_json ? print_burst_json : print_burst;
    }
    return client_stream(&l->operand.target, WIRE_REQUEST(LOG, .log = &l->request), &listener, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct logging l = {.request = WIRE__LOG__INIT};
    int rc = read_arguments(arguments, &l, err);
    if (rc == 0) rc = ask(&l, arguments_find(arguments, &json_flag) != NULL, err);
    VEC_FREE(&l.askers);
    shown_paths_free(&l.paths);
    exclude_list_free(&l.excludes);
    return rc;
}

const struct command log_command = {
    .name = "log",
    .operands = {"PATH"},
    .flags = {&who_flag, &summary_flag, &who_run_flag, &who_by_flag, &who_program_flag,
              &who_since_flag, &who_until_flag, &deleted_flag, &exclude_flag, &relative_flag,
              &json_flag},
    .check = who_flags_check,
    .summary = "list a file's versions, or the changes under a directory",
    .details =
        "Prints what happened at and below PATH, oldest first: the time, the event, the size\n"
        "and the path from the mount's root, with tabs between. A rename has the old path\n"
        "before the new. .snapshots/TIME shows the tree just after that line. --by and\n"
        "--program need --since or --run. A GLOB is as for restore.",
    .example = "varve log ~/work/src --since 30m-ago --summary",
    .run = run,
};
