/* Stands for libibverbs on a machine with no RDMA device. Its one GID is ::ffff:10.0.0.1.
 * With REFUSE_LABELS set it takes no flow label, as a driver might not.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

struct own_qp {
    struct ibv_qp qp;
    struct ibv_qp_attr attr;
};

static struct ibv_device device, *devices[] = {&device, NULL};
static struct ibv_context context;
static uint32_t numbers = 16;

struct ibv_device **ibv_get_device_list(int *count) { return devices; }
struct ibv_context *ibv_open_device(struct ibv_device *device) { return &context; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return NULL; }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own,
                             struct ibv_comp_channel *channel, int vector)
{
    return NULL;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    struct own_qp *own = calloc(1, sizeof *own);
    own->qp.qp_num = ++numbers;
    return &own->qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    if (attr->ah_attr.grh.flow_label && getenv("REFUSE_LABELS"))
        return EINVAL;
    ((struct own_qp *)qp)->attr = *attr;
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                 struct ibv_qp_init_attr *wanted)
{
    *attr = ((struct own_qp *)qp)->attr;
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
    return inet_pton(AF_INET6, "::ffff:10.0.0.1", gid->raw) - 1;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    free(qp);
    return 0;
}
