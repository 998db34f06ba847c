/* Loads libibverbs as NCCL does, by dlopen and dlvsym, and connects queue pairs.
 *
 *     like_nccl DESTINATION COUNT
 *
 * For each it prints its number, the flow label that the library reports, and the microseconds that
 * connecting took. With SEND set, each sends a packet. It then reads commands, one letter each:
 * c connects one more, d destroys the last, and the end of the input ends it, with no cleaning up.
 */

#define _GNU_SOURCE

#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define VERB(name) ((__typeof__(&name))need(dlvsym(library, #name, "IBVERBS_1.1"), #name))

enum { GID_INDEX = 1, FAR_QP = 0x4321 };

static void *library;
static struct ibv_pd *domain;
static struct ibv_cq *completions;
static struct ibv_qp *queue_pairs[1024];
static int count;

static void *need(void *found, const char *what)
{
    if (!found) {
        fprintf(stderr, "no %s\n", what);
        exit(1);
    }
    return found;
}

static void modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    if (VERB(ibv_modify_qp)(qp, attr, IBV_QP_STATE | mask))
        need(NULL, "change of state");
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void send_one(struct ibv_qp *qp)
{
    struct ibv_qp_attr ready = {.qp_state = IBV_QPS_RTS};
    modify(qp, &ready,
           IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN
               | IBV_QP_MAX_QP_RD_ATOMIC);
    struct ibv_send_wr empty = {.opcode = IBV_WR_SEND}, *refused;
    if (ibv_post_send(qp, &empty, &refused))
        need(NULL, "send");
    usleep(200000);
}

static void connect_one(const char *destination)
{
    struct ibv_qp_init_attr wanted = {
        .send_cq = completions, .recv_cq = completions, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = queue_pairs[count++] = need(VERB(ibv_create_qp)(domain, &wanted), "qp");
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    modify(qp, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    attr = (struct ibv_qp_attr){
        .qp_state = IBV_QPS_RTR,
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = FAR_QP,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = GID_INDEX, .hop_limit = 64}},
    };
    inet_pton(AF_INET6, destination, attr.ah_attr.grh.dgid.raw);
    long began = now_us();
    modify(qp, &attr,
           IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN
               | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    long taken = now_us() - began;
    if (attr.ah_attr.grh.flow_label)
        need(NULL, "respect for the program's own memory");
    VERB(ibv_query_qp)(qp, &attr, IBV_QP_AV, &wanted);
    if (getenv("SEND"))
        send_one(qp);
    printf("%u %u %ld\n", qp->qp_num, attr.ah_attr.grh.flow_label, taken);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *named = getenv("NCCL_IBVERBS_LIB");
    library = need(dlopen(named ? named : "libibverbs.so", RTLD_NOW), "library");
    struct ibv_device **devices = need(VERB(ibv_get_device_list)(NULL), "list of devices");
    struct ibv_context *context = VERB(ibv_open_device)(need(devices[0], "device"));
    domain = VERB(ibv_alloc_pd)(need(context, "context"));
    completions = VERB(ibv_create_cq)(context, 16, NULL, NULL, 0);
    for (int more = argc > 2 ? atoi(argv[2]) : 0; more > 0; more--)
        connect_one(argv[1]);
    for (int command; (command = getchar()) != EOF;)
        if (command == 'c')
            connect_one(argv[1]);
        else if (command == 'd')
            VERB(ibv_destroy_qp)(queue_pairs[--count]);
    return 0;
}
