/* Stands in front of libibverbs. As a queue pair connects, it asks `aidc host` for the flow label
 * that gives the planned UDP source port, and then reports the connection.
 *
 * It fails open. Whatever the daemon does, a call waits for at most ASK_MS + TELL_MS, and without
 * a sound answer the queue pair connects exactly as the program asked.
 *
 * `aidc host build` compiles it. programs.py has the other side of the socket.
 */

#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_SOCKET "/run/aidc/host.sock"

enum { ASK_MS = 30, TELL_MS = 10, SILENT_MS = 1000 };
enum { VERSION = 1, LARGEST_LABEL = 0x3FFF };
enum kind { ASK = 1, OPENED = 2, CLOSED = 3 };

/* In network byte order. */
struct message {
    uint8_t version, kind, unused[2];
    uint32_t src, dst, src_qp, dst_qp, flow_label;
};

struct connection {
    struct connection *next;
    const struct ibv_qp *qp;
    struct message opened;
};

static int (*real_modify_qp)(struct ibv_qp *, struct ibv_qp_attr *, int);
static int (*real_destroy_qp)(struct ibv_qp *);
static int (*real_query_gid)(struct ibv_context *, uint8_t, int, union ibv_gid *);
static struct sockaddr_un daemon_address = {.sun_family = AF_UNIX};
static int64_t ask_ms = ASK_MS;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* It guards the next three. */
static int daemon_fd = -1;
static int64_t next_ask_at;            /* A silent daemon must not delay every queue pair. */
static struct connection *connections; /* A daemon that has restarted is told of them again. */

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static bool lock_by(int64_t deadline)
{
    struct timespec at = {deadline / 1000, deadline % 1000 * 1000000};
    return pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &at) == 0;
}

static bool ready_by(short event, int64_t deadline)
{
    struct pollfd daemon = {.fd = daemon_fd, .events = event};
    for (int64_t left; (left = deadline - now_ms()) > 0;)
        if (poll(&daemon, 1, (int)left) > 0)
            return true;
    return false;
}

static void hang_up(void)
{
    if (daemon_fd >= 0)
        close(daemon_fd);
    daemon_fd = -1;
}

static bool write_message(const struct message *message, int64_t deadline)
{
    ssize_t size;
    do
        size = send(daemon_fd, message, sizeof *message, MSG_NOSIGNAL);
    while (size < 0 && errno == EAGAIN && ready_by(POLLOUT, deadline));
    if (size != sizeof *message)
        hang_up();
    return daemon_fd >= 0;
}

static bool dial(int64_t deadline)
{
    daemon_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(daemon_fd, (struct sockaddr *)&daemon_address, sizeof daemon_address))
        hang_up();
    for (struct connection *each = connections; each && daemon_fd >= 0; each = each->next)
        write_message(&each->opened, deadline);
    return daemon_fd >= 0;
}

/* Returns whether `answer` is the daemon's answer to the question. */
static bool exchange(const struct message *question, struct message *answer, int64_t deadline)
{
    bool is_sent = daemon_fd >= 0 && write_message(question, deadline);
    if (!is_sent && !(dial(deadline) && write_message(question, deadline)))
        return false;
    /* The answers to earlier questions come first, if those were given up on. */
    while (ready_by(POLLIN, deadline)) {
        if (recv(daemon_fd, answer, sizeof *answer, 0) != sizeof *answer
            || answer->version != VERSION || ntohl(answer->flow_label) > LARGEST_LABEL) {
            hang_up();
            return false;
        }
        if (!memcmp(answer, question, offsetof(struct message, flow_label)))
            return true;
    }
    return false;
}

/* The flow label that the daemon gives this connection, or 0. */
static uint32_t ask(const struct message *question)
{
    int64_t deadline = now_ms() + ask_ms;
    struct message answer;
    bool is_answered = false;
    if (lock_by(deadline)) {
        if (now_ms() >= next_ask_at && !(is_answered = exchange(question, &answer, deadline))
            && now_ms() >= deadline)
            next_ask_at = deadline + SILENT_MS;
        pthread_mutex_unlock(&lock);
    }
    return is_answered ? ntohl(answer.flow_label) : 0;
}

/* Report that the queue pair's connection has ended, and that `opened`, if given, has begun. */
static void tell(const struct ibv_qp *qp, const struct message *opened)
{
    int64_t deadline = now_ms() + TELL_MS;
    int programs_errno = errno;
    if (!lock_by(deadline))
        return;
    struct connection **link = &connections, *each;
    while (*link && (*link)->qp != qp)
        link = &(*link)->next;
    if ((each = *link)) {
        *link = each->next;
        each->opened.kind = CLOSED;
        if (daemon_fd >= 0)
            write_message(&each->opened, deadline);
        free(each);
    }
    if (opened && (each = malloc(sizeof *each))) {
        *each = (struct connection){connections, qp, *opened};
        connections = each;
        if (daemon_fd >= 0)
            write_message(opened, deadline);
    }
    pthread_mutex_unlock(&lock);
    errno = programs_errno;
}

static bool as_ipv4(const union ibv_gid *gid, uint32_t *address)
{
    struct in6_addr whole;
    memcpy(&whole, gid->raw, sizeof whole);
    *address = whole.s6_addr32[3];
    return IN6_IS_ADDR_V4MAPPED(&whole);
}

/* Returns whether the change connects the queue pair over IPv4, and if so fills in the message. */
static bool connects(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
                     struct message *message)
{
    const int needed = IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN;
    const struct ibv_ah_attr *path = &attr->ah_attr;
    union ibv_gid own;
    if ((mask & needed) != needed || attr->qp_state != IBV_QPS_RTR || !path->is_global)
        return false;
    *message = (struct message){
        VERSION, ASK, .src_qp = htonl(qp->qp_num), .dst_qp = htonl(attr->dest_qp_num)};
    return !real_query_gid(qp->context, path->port_num, path->grh.sgid_index, &own)
           && as_ipv4(&own, &message->src) && as_ipv4(&path->grh.dgid, &message->dst);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct message message;
    if (!connects(qp, attr, mask, &message)) {
        int error = real_modify_qp(qp, attr, mask);
        if (!error && mask & IBV_QP_STATE
            && (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR))
            tell(qp, NULL);
        return error;
    }

    struct ibv_qp_attr steered = *attr;
    uint32_t label = steered.ah_attr.grh.flow_label = ask(&message);
    /* A driver that refuses the label gets the program's own request. */
    if (!label || real_modify_qp(qp, &steered, mask)) {
        int error = real_modify_qp(qp, attr, mask);
        if (error)
            return error;
        label = attr->ah_attr.grh.flow_label;
    }
    message.kind = OPENED;
    message.flow_label = htonl(label);
    tell(qp, &message);
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    /* First, as another thread may be given the same address as soon as this one is free. */
    tell(qp, NULL);
    return real_destroy_qp(qp);
}

/* A child has none of its parent's queue pairs, and must not hold its socket open. */
static void after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    connections = NULL;
    hang_up();
}

__attribute__((constructor)) static void start(void)
{
    void *real = dlopen(REAL_LIBRARY, RTLD_NOW);
    real_modify_qp = dlvsym(real, "ibv_modify_qp", "IBVERBS_1.1");
    real_destroy_qp = dlvsym(real, "ibv_destroy_qp", "IBVERBS_1.1");
    real_query_gid = dlvsym(real, "ibv_query_gid", "IBVERBS_1.1");

    const char *path = getenv("AIDC_HOST_SOCKET"), *wait = getenv("AIDC_HOST_WAIT_MS");
    strncpy(daemon_address.sun_path, path ? path : DEFAULT_SOCKET,
            sizeof daemon_address.sun_path - 1);
    if (wait && atoi(wait) > 0)
        ask_ms = atoi(wait);
    pthread_atfork(NULL, NULL, after_fork);
}
