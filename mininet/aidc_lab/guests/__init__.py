"""Virtual machines with Linux's Soft-RoCE, which give the lab's hosts a real RDMA stack."""
