"""Predictions beside the packet simulator and published runs, and how long they take.

python -m benchmarks.prediction [accuracy|speed|sizing|lab]
"""

import gc
import sys
import time

from aidc.prediction import Conditions
from aidc_te.advice import advise
from aidc_te.prediction import predict
from aidc_te.prediction.outline import with_link_counts
from aidc_te.prediction.sizing import size
from benchmarks import prediction_cases as cases


def compared(name: str, predicted: float, other: float, tolerance: float) -> bool:
    error = predicted / other - 1
    print(f"{name:42} predicted {predicted:9.4g}  against {other:9.4g}  {error:+6.1%}")
    return abs(error) <= tolerance


def accuracy() -> bool:
    held = []
    for name, topology, job in cases.small_cases():
        simulated = cases.simulated_seconds(topology, job)
        predicted = predict(topology, job, cases.AS_SIMULATED).iteration_seconds
        held.append(compared(name, predicted, simulated, 0.10))
        compared("  without --acknowledged", predict(topology, job).iteration_seconds, simulated, 1)
    for name, case in cases.routed_cases().items():
        held.append(compared(name, case.predicted(), case.simulated(seeds=100), 0.10))
    for chunks in (8, 4, 1):  # The run was interleaved; the last shows how much that matters.
        tflops = cases.llama3(chunks).overall_tflops or 0
        near = compared(f"Llama 3, {chunks} virtual stages", tflops, 400, 0.05)
        held.append(near or chunks == 1)
    for name, found in cases.field_trial():
        verdict = "within" if 0.97 <= found.efficiency <= 0.99 else "misses"
        print(f"field trial: {name:44} {found.efficiency:.1%}, {verdict} the reported 97-99%")
    return all(held)


def speed() -> bool:
    gc.set_threshold(500_000, 20, 20)  # As the command does.
    topology, job = cases.large()
    predict(*cases.large())  # The first one loads the planner's compiled search.
    seconds = {}
    for name, action in (
        ("predict", lambda: predict(topology, job)),
        ("size", lambda: size(topology, job, 0.95, Conditions())),
        ("search", lambda: advise(topology, job, Conditions())),
    ):
        start = time.process_time()
        action()
        seconds[name] = time.process_time() - start
        print(f"16,384 GPUs, {name}: {seconds[name]:.2f} s of CPU", flush=True)
    print(f"size takes {seconds['size'] / seconds['predict']:.1f} times as long as predict")
    return (
        seconds["size"] <= 5 * seconds["predict"]
        and seconds["predict"] < 10
        and seconds["search"] < 60
    )


def sizing() -> bool:
    """The links that `size` asks for, and one fewer, each planned on the whole fabric."""
    topology, job = cases.large()
    [pair] = size(topology, job, 0.95, Conditions()).site_pairs
    assert pair.links
    short, enough = (
        predict(with_link_counts(topology, {pair.between: count}), job).efficiency
        for count in (pair.links - 1, pair.links)
    )
    print(f"for 95%: {pair.links} links give {enough:.2%}, and one fewer {short:.2%}")
    return short < 0.95 <= enough


def lab() -> bool:
    found = [compared(*row, 0.15) for row in cases.in_the_lab()]
    return all(found)


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "speed": speed, "sizing": sizing, "lab": lab}
    held = [parts[name]() for name in sys.argv[1:] or ("accuracy", "speed")]
    sys.exit(not all(held))
