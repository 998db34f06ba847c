"""Trains with the hook in one gloo process per site name given, and prints what each one saw."""

import copy
import json
import multiprocessing
import sys
from datetime import timedelta

sys.modules["numpy"] = None  # The hook needs nothing but PyTorch.

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402

from aidc_te.ddp import HierarchicalAllReduce  # noqa: E402


def gradients(model, rank):
    for step in range(2):
        model.zero_grad()
        model(torch.full((3, 7), float(rank + step))).square().sum().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def numbers_across_sites(hook, sites, count):
    """How many numbers this rank puts into collectives with ranks of other sites."""
    real, crossing = dist.all_reduce, []

    def counted(tensor, group, **options):
        assert sorted(sites[rank] for rank in dist.get_process_group_ranks(group)) == sorted(
            {*sites}
        )
        crossing.append(tensor.numel())
        return real(tensor, group=group, **options)

    dist.all_reduce = counted
    hook.sum(torch.ones(count))
    dist.all_reduce = real
    return sum(crossing)


def work(store, sites, rank):
    world = len(sites)
    dist.init_process_group("gloo", f"file://{store}", timedelta(seconds=90), world, rank)
    hook = HierarchicalAllReduce(sites[rank])
    right_sums = all(
        hook.sum(torch.arange(count) + 2**rank).equal(world * torch.arange(count) + 2**world - 1)
        for count in (1, 2, 7, 1000)
    )
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2))
    plain, hooked = (DistributedDataParallel(copy.deepcopy(network)) for _ in range(2))
    hook.register(hooked)
    seen = {
        "right_sums": right_sums,
        "difference": (gradients(plain, rank) - gradients(hooked, rank)).abs().max().item(),
        "crossing": numbers_across_sites(hook, sites, 600),
    }
    dist.barrier()
    dist.destroy_process_group()
    return seen


if __name__ == "__main__":
    store, sites = sys.argv[1:]
    # Forking imports PyTorch once, not once for each rank.
    with multiprocessing.get_context("fork").Pool(len(sites)) as pool:
        ranks = [(store, sites, rank) for rank in range(len(sites))]
        print(json.dumps(pool.starmap_async(work, ranks, chunksize=1).get(timeout=180)))
