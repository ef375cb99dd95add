from pathlib import Path

import pytest

from dayzero.pipelines.parameters import Parameters
from dayzero.pipelines.provenance.config import ConfigLoader

CONF = Path(__file__).parents[2] / "conf"
PACKAGED_ENVIRONMENTS = ["ml1m", "ml100k", "paper_notebook", "paper_written", "paper_rm2"]


@pytest.mark.parametrize("name", PACKAGED_ENVIRONMENTS)
def test_each_environment_is_valid_and_has_its_own_root(name):
    loader = ConfigLoader(CONF, name)
    parameters = Parameters.parse(loader["parameters"], name)
    assert parameters.lm_scoring.needs_index == name.startswith("ml")
    assert (parameters.deployment.scorer is None) == name.startswith("paper")
    assert loader["catalog"]["report"]["filepath"].startswith(f"data/{name}/")
