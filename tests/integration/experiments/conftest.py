import pytest

from tests.support.experiments import Experiment


@pytest.fixture
def experiment(client):
    experiment = Experiment(client)
    experiment.start()
    return experiment
