import pytest

from aidc_te.prediction import predict
from benchmarks import prediction_cases as cases

SMALL = {name: (topology, job) for name, topology, job in cases.small_cases()}
ROUTED = cases.routed_cases()


@pytest.mark.parametrize("name", SMALL)
def test_communication_is_within_a_tenth_of_the_packet_simulator(name):
    predicted = predict(*SMALL[name], cases.AS_SIMULATED).iteration_seconds
    assert predicted == pytest.approx(cases.simulated_seconds(*SMALL[name]), rel=0.10)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROUTED)
def test_so_it_is_under_any_routing_and_beside_a_neighbour(name):
    assert ROUTED[name].predicted() == pytest.approx(ROUTED[name].simulated(seeds=30), rel=0.10)


@pytest.mark.slow
def test_llama3_on_8192_gpus_predicts_it_on_16384():
    found = cases.llama3()
    assert found.overall_tflops == pytest.approx(cases.LLAMA3_TFLOPS[16384], rel=0.05)
    assert found.memory.fits


@pytest.mark.lab
def test_the_lab_is_not_faster_than_predicted(lab_home):
    """A busy machine slows the lab, so the other side is held by `benchmarks/prediction.py lab`."""
    _, predicted, measured = cases.training_in_the_lab(runs=1)
    assert predicted <= 1.15 * measured
