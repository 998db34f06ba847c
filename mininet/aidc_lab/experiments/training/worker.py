"""One rank of a small transformer under PyTorch's DistributedDataParallel.

It reads one `Order` as JSON from each line of its input, and prints its steps as one line.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from aidc_lab.experiments.training.order import Order, Step
from aidc_te.ddp import HierarchicalAllReduce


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
    dist.destroy_process_group()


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


if __name__ == "__main__":
    torch.set_num_threads(1)
    for line in sys.stdin:
        print(json.dumps(list(train(Order(*json.loads(line))))), flush=True)
