"""One rank of a small transformer under PyTorch's DistributedDataParallel.

It reads one `Order` as JSON from each line of its input, and prints its steps as one line.
"""

import faulthandler
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from aidc_lab.experiments.training.order import Order, Step
from aidc_te.ddp import HierarchicalAllReduce

_LONGEST_RUN_SECONDS = 180


def train(order: Order) -> Iterator[Step]:
    os.environ["GLOO_SOCKET_IFNAME"] = order.interface
    address = f"tcp://{order.master}:{order.port}"
    dist.init_process_group("gloo", address, timedelta(seconds=120), order.ranks, order.rank)
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(_model(order))
    if order.site:
        HierarchicalAllReduce(order.site).register(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.Generator().manual_seed(order.rank)
    for _ in range(order.steps):
        # The model learns to count on by one.
        tokens = torch.randint(order.vocabulary, (order.batch, order.sequence), generator=data)
        wanted = (tokens + 1) % order.vocabulary
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), wanted.flatten())
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call,unused-ignore]
        optimiser.step()
        yield Step(loss.item(), time.time())


def _model(order: Order) -> Any:
    hidden = order.hidden
    layers = (
        nn.TransformerEncoderLayer(
            hidden, order.heads, order.ffn, 0.0, batch_first=True, bias=False
        )
        for _ in range(order.layers)
    )
    embedding = nn.Embedding(order.vocabulary, hidden)
    return nn.Sequential(embedding, *layers, nn.Linear(hidden, order.vocabulary, bias=False))


def _run(order: Order) -> None:
    faulthandler.dump_traceback_later(_LONGEST_RUN_SECONDS, exit=True)
    print(json.dumps(list(train(order))), flush=True)
    with suppress(RuntimeError):  # A rank that has passed the barrier may hang up first.
        dist.barrier()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # The first optimiser imports for seconds.
    for line in sys.stdin:
        # Each run has a process of its own, which ends without taking its process groups down.
        run = multiprocessing.get_context("fork").Process(
            target=_run, args=(Order(*json.loads(line)),)
        )
        run.start()
        run.join()
        if run.exitcode:
            sys.exit(1)
