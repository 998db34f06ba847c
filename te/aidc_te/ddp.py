"""A hierarchical all-reduce for PyTorch's DistributedDataParallel.

    model = DistributedDataParallel(model)
    HierarchicalAllReduce(site=os.environ["SITE"]).register(model)

This file needs PyTorch and nothing else, so it can be copied into a training image.
"""

import hashlib
from fractions import Fraction
from itertools import pairwise
from typing import Any

import torch
import torch.distributed as dist


class HierarchicalAllReduce:
    """Reduce-scatter inside each site, all-reduce the shares across sites, gather inside again.

    Of S bytes, each of D sites sends 2S(D-1)/D over the long haul. Sites may differ in size: the
    buffer is cut wherever any site's shares meet, and each piece has one holder in every site.
    Every rank of the default group must build it at the same point, as with `new_group`.
    """

    def __init__(self, site: str) -> None:
        numbers, sites = _gather_sites(site), dict[int, list[int]]()
        for rank, number in enumerate(numbers):
            sites.setdefault(number, []).append(rank)

        groups = {number: dist.new_group(ranks) for number, ranks in sites.items()}
        own = numbers[dist.get_rank()]
        self._inside, self._neighbours = groups[own], sites[own]
        self._place = self._neighbours.index(dist.get_rank())
        self._pieces: list[tuple[Fraction, Fraction, Any]] = []
        cuts = {Fraction(n, len(ranks)) for ranks in sites.values() for n in range(len(ranks) + 1)}
        for start, end in pairwise(sorted(cuts)):
            holders = [ranks[int(start * len(ranks))] for ranks in sites.values()]
            group = dist.new_group(holders)
            if dist.get_rank() in holders:
                self._pieces.append((start, end, group))

    def register(self, model: torch.nn.parallel.DistributedDataParallel) -> None:
        """Average the model's gradients this way from now on."""
        model.register_comm_hook(self, _average)

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all ranks of a one-dimensional tensor, as a new tensor."""
        count, parts = tensor.numel(), len(self._neighbours)
        bounds = [count * index // parts for index in range(parts + 1)]
        # The collectives inside a site want shares of one length.
        shares = torch.nn.utils.rnn.pad_sequence(
            tensor.tensor_split(bounds[1:-1]), batch_first=True
        )
        share, offset = self._reduce_scatter(shares), bounds[self._place]
        pieces = [
            (share[int(start * count) - offset : int(end * count) - offset], group)
            for start, end, group in self._pieces
        ]
        crossing = [dist.all_reduce(p, group=g, async_op=True) for p, g in pieces if p.numel()]
        for work in crossing:
            work.wait()
        dist.all_gather(list(shares), share, group=self._inside)
        spans = pairwise(bounds)
        return torch.cat([row[: hi - lo] for row, (lo, hi) in zip(shares, spans, strict=True)])

    def _reduce_scatter(self, shares: torch.Tensor) -> torch.Tensor:
        """This rank's row of `shares`, summed over its site."""
        share = torch.empty_like(shares[0])
        if shares.is_cuda:
            dist.reduce_scatter(share, list(shares), group=self._inside)
            return share
        # gloo's own is an all-reduce, which sends twice as much.
        ranks, place = self._neighbours, self._place
        after, before = ranks[(place + 1) % len(ranks)], ranks[place - 1]
        for turn in range(1, len(ranks)):
            # The word that this rank is ready must not queue behind its data.
            receiving = dist.irecv(share, before, group=self._inside)
            dist.send(shares[place - turn], after, group=self._inside)
            receiving.wait()
            shares[place - turn - 1] += share
        return shares[place].clone()


def _gather_sites(site: str) -> list[int]:
    """A number for each rank's site. Gathering the names themselves would need NumPy."""
    number = int.from_bytes(hashlib.sha256(site.encode()).digest()[:7], "big")
    own = torch.tensor([number], device="cuda" if dist.get_backend() == "nccl" else "cpu")
    everyone = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, own)
    return [int(each) for each in everyone]


def _average(
    state: HierarchicalAllReduce, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    gradients = bucket.buffer()
    gradients.copy_(state.sum(gradients / dist.get_world_size()))
    done: torch.futures.Future[torch.Tensor] = torch.futures.Future()
    done.set_result(gradients)
    return done
