#include "fuse/daemon/daemonize.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

/* Where the child keeps its two descriptors, so that all those above can be closed at once. */
enum {
    READY_FD = STDERR_FILENO + 1,
    NULL_FD,
};

/* The child writes one vv_error to READY_FD, with the code 0 if all is well. */
static bool is_awaited;

static bool report(const vv_error *outcome) {
    if (!is_awaited) return false;
    is_awaited = false;
    const bool heard = write(READY_FD, outcome, sizeof *outcome) == sizeof *outcome;
    close(READY_FD);
    return heard;
}

static int become_daemon(int ready_fd, vv_error *err) {
    /* ready_fd is never READY_FD already: the pipe's other end got the lower number. */
    if (dup3(ready_fd, READY_FD, O_CLOEXEC) < 0) {
        return vv_fail_errno(err, "start the daemon");
    }
    is_awaited = true;
    closefrom(NULL_FD);
    if (open("/dev/null", O_RDWR | O_CLOEXEC) < 0) return vv_fail_errno(err, "open /dev/null");
    return 0;
}

static _Noreturn void run_child(daemon_main *body, void *context, int ready_fd) {
    vv_error err = {0};
    if (become_daemon(ready_fd, &err) == 0 && body(context, &err) == 0) exit(EXIT_SUCCESS);
    vv_log(report(&err) ? VV_LOG_INFO : VV_LOG_ERROR, "%s", err.msg);
    exit(EXIT_FAILURE);
}

static int wait_for_child(pid_t child, int ready_fd, vv_error *err) {
    const bool has_reported = TEMP_FAILURE_RETRY(read(ready_fd, err, sizeof *err)) == sizeof *err;
    close(ready_fd);
    if (has_reported && err->code == 0) return 0;
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
        return vv_fail_errno(err, "wait for the daemon");
    }
    if (has_reported) return vv_error_code(err);
    if (WIFSIGNALED(status)) {
        return vv_fail(err, -EINTR, "the daemon died while starting: %s",
                       strsignal(WTERMSIG(status)));
    }
    return vv_fail(err, -EINTR, "the daemon was stopped while starting");
}

int daemon_start(daemon_main *body, void *context, vv_error *err) {
    signal(SIGCHLD, SIG_DFL); /* If the caller ignored it, there would be no status to wait for. */
    int ready[2];
    if (pipe2(ready, O_CLOEXEC) < 0) return vv_fail_errno(err, "make a pipe");
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) run_child(body, context, ready[1]);
    if (child < 0) {
        vv_error_set_errno(err, "start the daemon");
        close(ready[0]);
    }
    close(ready[1]);
    return child < 0 ? vv_error_code(err) : wait_for_child(child, ready[0], err);
}

void daemon_detach(void) {
    /* This cannot come sooner: until the mount is made, an automounter blocks every process at its
     * mount point that is not in its own process group. */
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) dup2(NULL_FD, fd);
    close(NULL_FD);
    if (!report(&(vv_error){0})) vv_log(VV_LOG_INFO, "nobody waited for the mount");
}

int daemon_watch_signals(vv_error *err) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    const int fd = signalfd(-1, &stops, SFD_CLOEXEC);
    if (fd < 0) return vv_fail_errno(err, "watch for signals");
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    return fd;
}
