/* Usage: memory_engines [--simulate] COMMAND...
 * Stands in for Ceph and ZooKeeper while a command runs, and ends with its status. The command and
 * the varve that it starts must be linked with this folder's object_store.c and session.c. With
 * --simulate they also go by a simulated clock, which this program moves. */
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/env/system.h"
#include "base/thread.h"
#include "tests/cluster/memory/engines.h"

#define QUIET_NS                                                                                   \
    (100 * VV_NS_PER_US) /* Without a request, before it looks whether all are idle.               \
                          */

enum {
    MAX_CLIENTS = 256,
    READ_BYTES = 256 << 10,
    /* Processes that keep each other busy must not stop the clock for good. */
    MAX_REQUESTS_A_TICK = 20 * 1000,
};

struct client {
    int fd; /* -1 once it has hung up. Its requests are still served, as they were on their way. */
    pid_t pid;
    unsigned cut; /* As last seen, so that a cut outlasts a process that is killed during it. */
    int64_t gone_ns;
    struct buf in;
    struct buf out;
    size_t out_sent;
    struct session *session;
};

static struct world *shared;
static VEC(struct client) clients;
static unsigned requests_this_tick;

static struct moment read_clocks(void) {
    if (!shared->is_simulated) return (struct moment){thread_now_ns(), env_system_wall_ns(NULL)};
    const int64_t now_ns = shared->now_ns;
    return (struct moment){now_ns, now_ns + shared->wall_at_zero_ns + shared->zookeeper_offset_ns};
}

static void tick(void) {
    shared->now_ns += WORLD_TICK_NS;
    shared->ticks++;
    (void)syscall(SYS_futex, &shared->ticks, FUTEX_WAKE, INT_MAX);
    requests_this_tick = 0;
    state_expire_sessions(shared->now_ns);
}

static void accept_client(int listener) {
    const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct ucred peer = {0};
    VV_ASSERT(fd >= 0 && clients.len < MAX_CLIENTS);
    VV_ASSERT(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0);
    VV_ASSERT(VEC_PUSH(&clients, ((struct client){.fd = fd, .pid = peer.pid})));
}

static void receive(struct client *c) {
    static uint8_t bytes[READ_BYTES];
    const ssize_t got = read(c->fd, bytes, sizeof bytes);
    if (got > 0) buf_put(&c->in, slice_of(bytes, (size_t)got));
    if (got > 0 || (got < 0 && errno == EAGAIN)) return;
    close(c->fd);
    c->fd = -1;
    c->gone_ns = read_clocks().steady_ns;
}

/* What a process sent into a cut before it died arrives once it has long been recovered. */
static bool is_held(struct client *c, enum request_kind kind) {
    const struct process *const p = world_find(shared, c->pid);
    if (p) c->cut = p->cut;
    if (!p && c->fd < 0 && read_clocks().steady_ns > c->gone_ns + 6 * VV_NS_PER_S) c->cut = 0;
    return c->cut & (kind < REQUEST_OPEN_SESSION ? TO_CEPH : TO_ZOOKEEPER);
}

/* Returns whether a whole request is left, because a cut holds it up. */
static bool serve_requests(struct client *c) {
    for (struct message_header header; c->in.len >= sizeof header;) {
        memcpy(&header, c->in.ptr, sizeof header);
        const size_t size = sizeof header + header.len;
        if (c->in.len < size) break;
        const enum request_kind kind = (enum request_kind)header.code;
        if (is_held(c, kind)) return true;
        struct buf reply = {0};
        header.code = state_serve(kind, slice_of(c->in.ptr + sizeof header, header.len),
                                  &c->session, read_clocks(), &reply);
        header.len = (uint32_t)reply.len;
        buf_put(&c->out, slice_of(&header, sizeof header));
        buf_put(&c->out, buf_slice(&reply));
        buf_free(&reply);
        memmove(c->in.ptr, c->in.ptr + size, c->in.len -= size);
        requests_this_tick++;
    }
    return false;
}

static void send_replies(struct client *c) {
    if (c->fd < 0 || c->out.len == 0) return;
    const ssize_t sent =
        send(c->fd, c->out.ptr + c->out_sent, c->out.len - c->out_sent, MSG_NOSIGNAL);
    c->out_sent += (size_t)VV_MAX(sent, 0);
    if (c->out_sent == c->out.len) c->out.len = c->out_sent = 0;
}

static void serve_clients(const struct pollfd *polled) {
    size_t kept = 0;
    for (size_t i = 0; i < clients.len; i++) {
        struct client *const c = &clients.at[i];
        if (polled[i].revents & ~POLLOUT) receive(c);
        const bool is_held_up = serve_requests(c);
        send_replies(c);
        if (c->fd >= 0 || is_held_up) {
            clients.at[kept++] = *c;
        } else {
            buf_free(&c->in);
            buf_free(&c->out);
        }
    }
    clients.len = kept;
}

static void serve_until_exit(int listener, int command) {
    const struct timespec wait = {.tv_nsec = shared->is_simulated ? QUIET_NS : WORLD_TICK_NS};
    for (;;) {
        struct pollfd fds[2 + MAX_CLIENTS];
        fds[0] = (struct pollfd){command, POLLIN, 0};
        fds[1] = (struct pollfd){listener, POLLIN, 0};
        for (size_t i = 0; i < clients.len; i++) {
            const struct client *const c = &clients.at[i];
            fds[2 + i] = (struct pollfd){c->fd, c->out.len ? POLLIN | POLLOUT : POLLIN, 0};
        }
        const nfds_t count = 2 + clients.len;
        const int ready = ppoll(fds, count, &wait, NULL);
        if (fds[0].revents) return;
        /* A process may have become idle by sending a request, so look for one again afterwards. */
        if (!shared->is_simulated)
            state_expire_sessions(thread_now_ns());
        else if (requests_this_tick >= MAX_REQUESTS_A_TICK ||
                 (ready == 0 && world_is_idle(shared) && poll(fds, count, 0) == 0))
            tick();
        serve_clients(fds + 2);
        if (fds[1].revents) accept_client(listener);
    }
}

static int listen_in(const char *folder) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int len = snprintf(address.sun_path, sizeof address.sun_path, "%s/" WORLD_SOCKET, folder);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    VV_ASSERT((size_t)len < sizeof address.sun_path && fd >= 0);
    VV_ASSERT(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    VV_ASSERT(listen(fd, SOMAXCONN) == 0);
    return fd;
}

static void make_world(int folder, bool is_simulated) {
    const int fd = openat(folder, WORLD_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    VV_ASSERT(fd >= 0 && ftruncate(fd, sizeof *shared) == 0);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    VV_ASSERT(shared != MAP_FAILED);
    close(fd);
    shared->is_simulated = is_simulated;
    shared->now_ns = thread_now_ns();
    shared->wall_at_zero_ns = env_system_wall_ns(NULL) - shared->now_ns;
}

/* The variables are those that tests/support/cluster_rig.c wants. Nothing dials the address. */
static pid_t start_command(const char *folder, char **argv) {
    const pid_t child = fork();
    VV_ASSERT(child >= 0);
    if (child > 0) return child;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setenv(WORLD_VARIABLE, folder, true) == 0 &&
        setenv("STORE", "zk://127.0.0.1:1/memory", true) == 0 &&
        setenv("TRIAL_ADDRESS", "127.0.0.1", true) == 0)
        execvp(argv[0], argv);
    perror(argv[0]);
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    const bool is_simulated = argc > 1 && strcmp(argv[1], "--simulate") == 0;
    if (argc < 2 + is_simulated) {
        (void)fputs("Usage: memory_engines [--simulate] COMMAND...\n", stderr);
        return EXIT_FAILURE;
    }
    char path[] =
        "/tmp/varve-engines-XXXXXX"; /* Not under TMPDIR: a socket's path must be short. */
    const int folder = mkdtemp(path) ? open(path, O_PATH | O_CLOEXEC) : -1;
    VV_ASSERT(folder >= 0);
    make_world(folder, is_simulated);
    const int listener = listen_in(path);
    const pid_t command = start_command(path, argv + 1 + is_simulated);
    if (is_simulated) (void)world_add(shared, command);
    serve_until_exit(listener, pidfd_open(command, 0));
    int status = 0;
    VV_ASSERT(waitpid(command, &status, 0) == command);
    (void)unlinkat(folder, WORLD_FILE, 0);
    (void)unlinkat(folder, WORLD_SOCKET, 0);
    (void)rmdir(path);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
