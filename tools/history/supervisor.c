#include "tools/history/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/macros.h"
#include "fs/core/processes.h"

/* A run within a run needs a lower tag, so each takes only a small part of those that are left. */
#define TAG_CHOICES (UINT64_C(1) << 54)

enum {
    RETRY_MS = 200,
    STATUS_CANNOT_EXECUTE = 126, /* These three are as in a shell. */
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

struct launch {
    const struct run_mount *mount;
    struct run_begin *begin;
    char *const *argv;
    sigset_t mask; /* These two are as the caller had them, and as the command gets them. */
    struct sigaction on_child;
    int signals; /* A signalfd for all of them. Each process reads its own from it. */
    int channel; /* Between the caller and the supervisor. */
    pid_t caller;
    pid_t supervisor;
    pid_t command;
    int gate; /* The command starts when the supervisor closes this. */
    bool has_survivors;
    bool is_end_recorded;
};

/* The supervisor's first message. */
struct started {
    pid_t command;
    uint32_t number;
    vv_error err;
};

/* Each later one. */
struct news {
    int status; /* The command's, from waitpid. */
    bool has_survivors;
};

static bool has_ended(int wait_status) {
    return WIFEXITED(wait_status) || WIFSIGNALED(wait_status);
}

static int status_of(int wait_status) {
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -WTERMSIG(wait_status);
}

/* Returns 0 for a signal, which it fills in, or 1 if the channel is readable or closed. */
static int await_event(const struct launch *l, struct signalfd_siginfo *signal) {
    struct pollfd fds[] = {{.fd = l->signals, .events = POLLIN},
                           {.fd = l->channel, .events = POLLIN}};
    for (;;) {
        if (poll(fds, VV_COUNT(fds), -1) <= 0) continue;
        if (fds[0].revents && read(l->signals, signal, sizeof *signal) > 0) return 0;
        if (fds[1].revents) return 1;
    }
}

static void leave_directory(void) {
    if (chdir("/") < 0) vv_log(VV_LOG_INFO, "cannot change to /, so the mount stays busy");
}

/* ---- The supervisor ---- */

static _Noreturn void become_command(const struct launch *l) {
    sigaction(SIGCHLD, &l->on_child, NULL);
    sigprocmask(SIG_SETMASK, &l->mask, NULL);
    execvp(l->argv[0], l->argv);
    vv_error err;
    vv_error_set_errno(&err, "cannot run '%s'", l->argv[0]);
    vv_log(VV_LOG_ERROR, "%s", err.msg);
    _exit(err.code == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE);
}

static int take_tag(uint64_t tag, vv_error *err) {
    struct rlimit limit = {0};
    (void)getrlimit(RUN_TAG_RESOURCE, &limit);
    limit = (struct rlimit){VV_MIN(limit.rlim_cur, tag), tag};
    return setrlimit(RUN_TAG_RESOURCE, &limit) < 0 ? vv_fail_errno(err, "mark the run") : 0;
}

/* The command waits at a pipe until the caller knows of it, and the supervisor has left its group.
 * It could otherwise kill the supervisor, or the group, before either. */
static int start_command(struct launch *l, vv_error *err) {
    int gate[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(gate, O_CLOEXEC) < 0)
        return vv_fail_errno(err, "cannot start the run");
    if (run_mount_begin(l->mount, l->begin, err) < 0 || take_tag(l->begin->tag, err) < 0)
        return vv_error_code(err);
    l->gate = gate[1];
    l->command = fork();
    if (l->command != 0) return l->command < 0 ? vv_fail_errno(err, "cannot start the command") : 0;
    close(gate[1]);
    char nothing;
    if (read(gate[0], &nothing, sizeof nothing) < 0) _exit(STATUS_CANNOT_EXECUTE);
    become_command(l);
}

/* Otherwise a daemon of the run would keep the caller's pipes open, even if it closed its own. */
static void close_callers_descriptors(const struct launch *l) {
    const int highest = VV_MAX(VV_MAX(l->signals, l->channel), l->gate);
    for (int fd = 0; fd <= highest; fd++)
        if (fd != l->signals && fd != l->channel && fd != l->gate) (void)close(fd);
    closefrom(highest + 1);
}

static void record_end(struct launch *l, int wait_status) {
    struct run_end end = {.tag = l->begin->tag, .status = status_of(wait_status)};
    vv_error left_to_the_caller;
    l->is_end_recorded = run_mount_end(l->mount, &end, &left_to_the_caller) == 0;
}

static bool has_living_children(void) {
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0) continue;
    return pid == 0;
}

/* Returns whether the command has ended, and then sets its status. */
static bool reap(struct launch *l, int *final_status) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != l->command) continue;
        *final_status = status;
        if (has_ended(status)) record_end(l, status);
        const struct news news = {status, has_ended(status) && has_living_children()};
        (void)send(l->channel, &news, sizeof news, MSG_NOSIGNAL);
        /* The caller may have stopped along with the command. */
        if (!WIFSTOPPED(status) && getppid() == l->caller) kill(l->caller, SIGCONT);
        if (has_ended(status)) return true;
    }
    return false;
}

static _Noreturn void supervise(struct launch *l) {
    struct started started = {0};
    const int rc = start_command(l, &started.err);
    started.command = l->command;
    started.number = l->begin->number;
    (void)send(l->channel, &started, sizeof started, MSG_NOSIGNAL);
    if (rc < 0) _exit(EXIT_FAILURE);
    (void)setsid();
    leave_directory();
    close_callers_descriptors(l);
    close(l->gate);
    int status = 0;
    while (!reap(l, &status)) {
        struct signalfd_siginfo signal;
        if (await_event(l, &signal) == 0) continue;
        /* The caller got the one signal that it cannot pass on. */
        kill(l->command, SIGKILL);
        l->channel = -1;
    }
    /* The mount was away. If the run went on without an end once it is back, a plain undo would
     * take what the survivors do then. */
    while (!l->is_end_recorded && has_living_children()) {
        (void)poll(NULL, 0, RETRY_MS);
        record_end(l, status);
    }
    while (wait(NULL) > 0 || errno == EINTR) continue;
    _exit(EXIT_SUCCESS);
}

/* ---- The caller ---- */

static int choose_tag(uint64_t *tag, vv_error *err) {
    struct rlimit limit;
    uint64_t random;
    if (getrlimit(RUN_TAG_RESOURCE, &limit) < 0 || getentropy(&random, sizeof random) < 0)
        return vv_fail_errno(err, "mark the run");
    if (limit.rlim_max < RUN_TAG_MIN + TAG_CHOICES)
        return vv_fail(
            err, -EPERM,
            "a run is marked by its hard limit on file locks, which is too low for that; "
            "'ulimit -Hx' should be unlimited");
    *tag = VV_MIN(limit.rlim_max, RUN_TAG_MAX) - 1 - random % TAG_CHOICES;
    return 0;
}

/* Has the signal take its default action now. */
static void suffer(int signal) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    (void)sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    (void)raise(signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* The terminal sends its signals to the whole group, and so to the command; but it tells only a
 * session's leader of a hangup. */
static bool is_for_command(const struct launch *l, const struct signalfd_siginfo *signal) {
    if (signal->ssi_code == SI_KERNEL)
        return signal->ssi_signo == SIGALRM ||
               ((signal->ssi_signo == SIGHUP || signal->ssi_signo == SIGCONT) &&
                getsid(0) == l->caller);
    return signal->ssi_signo != SIGCHLD && (pid_t)signal->ssi_pid != l->supervisor &&
           (pid_t)signal->ssi_pid != l->command;
}

/* Returns whether there is news of the command, and then the latest. If the supervisor has been
 * killed, the command is our own child by now. */
static bool take_news(struct launch *l, int *status) {
    bool has_news = false;
    while (l->channel >= 0 && !(has_news && has_ended(*status))) {
        struct news news;
        const ssize_t len = recv(l->channel, &news, sizeof news, MSG_DONTWAIT);
        if (len < 0 && errno == EAGAIN) return has_news;
        if (len > 0) {
            has_news = true;
            *status = news.status;
            l->has_survivors = news.has_survivors;
            continue;
        }
        close(l->channel);
        l->channel = -1;
        (void)waitpid(l->supervisor, NULL, 0);
    }
    if (has_news) return true;
    const pid_t pid = waitpid(l->command, status, WNOHANG | WUNTRACED);
    if (pid < 0) *status = W_EXITCODE(0, SIGKILL); /* The supervisor took the real one along. */
    return pid != 0;
}

static int stand_in(struct launch *l) {
    for (;;) {
        int status = 0;
        struct signalfd_siginfo signal;
        if (take_news(l, &status)) {
            if (has_ended(status)) return status_of(status);
            if (WIFSTOPPED(status)) suffer(WSTOPSIG(status));
        } else if (await_event(l, &signal) == 0 && is_for_command(l, &signal)) {
            kill(l->command, (int)signal.ssi_signo);
        }
    }
}

static int start_supervisor(struct launch *l, vv_error *err) {
    int ends[2];
    /* If the supervisor is killed, the command falls to us, and its status is not lost. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return vv_fail_errno(err, "cannot start the run");
    l->supervisor = fork();
    const int rc = l->supervisor < 0 ? vv_fail_errno(err, "cannot start the run") : 0;
    l->channel = ends[l->supervisor == 0];
    close(ends[l->supervisor != 0]);
    if (l->supervisor == 0) supervise(l);
    if (rc < 0) return rc;

    struct started started;
    if (TEMP_FAILURE_RETRY(recv(l->channel, &started, sizeof started, 0)) != sizeof started)
        return vv_fail(err, -ECHILD, "the run's supervisor was killed before the command started");
    l->command = started.command;
    l->begin->number = started.number;
    return started.err.code ? vv_fail_as(err, &started.err) : 0;
}

int supervisor_run(const struct run_mount *mount, struct run_begin *begin, char *const argv[],
                   struct run_outcome *out, vv_error *err) {
    struct launch l = {mount, begin, argv, .channel = -1, .caller = getpid()};
    if (choose_tag(&begin->tag, err) < 0) return vv_error_code(err);
    sigset_t all;
    sigfillset(&all);
    l.signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (l.signals < 0) return vv_fail_errno(err, "cannot start the run");
    sigprocmask(SIG_SETMASK, &all, &l.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &l.on_child);

    const int rc = start_supervisor(&l, err);
    leave_directory();
    if (rc == 0) out->status = stand_in(&l);
    out->has_survivors = l.has_survivors;
    /* It is about to exit. Until then it holds our mount namespace, and so the branch of a run. */
    if (rc == 0 && !l.has_survivors && l.channel >= 0) (void)waitpid(l.supervisor, NULL, WUNTRACED);

    /* What is still pending was meant for the command. */
    for (struct signalfd_siginfo signal; read(l.signals, &signal, sizeof signal) > 0;) continue;
    close(l.signals);
    if (l.channel >= 0) close(l.channel);
    sigaddset(&l.mask, SIGPIPE);
    sigaddset(&l.mask, SIGTTOU);
    sigprocmask(SIG_SETMASK, &l.mask, NULL);
    return rc;
}

/* The supervisor's last SIGCONT may still be on its way, so no exit handler runs. That signal would
 * cancel the SIGSTOP that a leak checker's handler waits for, and leave it waiting for ever. */
_Noreturn void supervisor_exit_as(int status) {
    if (status >= 0) _exit(status);
    (void)prctl(PR_SET_DUMPABLE, 0); /* Our core would be of no use, and might replace the other. */
    suffer(-status);
    _exit(STATUS_SIGNALLED - status);
}
