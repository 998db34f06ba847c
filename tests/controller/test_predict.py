import pytest

from aidc.formats import load_job
from aidc.prediction import Conditions, Paths
from aidc_te.advice import advise
from aidc_te.prediction import predict, variants


@pytest.mark.slow
def test_the_controller_predicts_and_searches_as_the_command_does(client, two_sites, examples):
    job, conditions = load_job(examples / "train.yaml"), Conditions(measured_step=12)
    assert client.predict(job, conditions=conditions) == predict(two_sites, job, conditions)
    narrow = variants.with_capacity(two_sites, 1e10)
    assert client.predict(job, narrow).efficiency < client.predict(job).efficiency
    assert client.advise(job, search=Conditions()) == advise(two_sites, job, Conditions())


@pytest.mark.slow
def test_the_controller_takes_a_routing_neighbours_and_megatrons_arguments(
    client, two_sites, examples
):
    job, other = (load_job(examples / f"{name}.yaml") for name in ("train", "checkpoint"))
    hashed = Conditions(paths=Paths.ECMP, queue_pairs=2, seeds=2)
    assert client.predict(job, None, hashed, [other]) == predict(two_sites, job, hashed, [other])
    advice = client.advise(
        job, megatron_arguments=["--lr", "1e-4", "--tensor-model-parallel-size=8"]
    )
    assert advice.launch.megatron_arguments[:2] == ("--lr", "1e-4")
    assert "--tensor-model-parallel-size=8" not in advice.launch.megatron_arguments
