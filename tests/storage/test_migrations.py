from pathlib import Path

import numpy as np
import pytest
from projects import REPOSITORY
from yaml import safe_load

from dayzero import History, InputError, Recommender
from dayzero.scorers.content.index import IndexModel
from dayzero.storage.migrations.parameters import drop_added_defaults

FORMAT_1 = Path(__file__).parents[1] / "fixtures/auto-v1.zip"
SECTION = "collaborative_baselines"


def test_an_index_of_release_0_2_scores_as_it_did_and_again_after_saving(tmp_path):
    """The expected values are those of release 0.3."""
    Recommender.load(FORMAT_1).save(tmp_path / "resaved")
    for path in (FORMAT_1, tmp_path / "resaved"):
        recommender = Recommender.load(path)
        model = IndexModel.from_index(recommender._data.catalogue, recommender._fitted.index)
        scores = model.score([History.of([0, 3], [5])])[0, :4]
        assert scores == pytest.approx([5.7176, 1.8541, 5.3921, 5.3009], abs=1e-3)
        similarities = model.similarity(np.array([0]))[0, :4]
        assert similarities == pytest.approx([1, 0.6033, 0.7732, 0.2277], abs=1e-3)
        with pytest.raises(InputError, match="Fit it again to search"):
            recommender.search("space")


@pytest.mark.parametrize(
    ("version", "missing_run", "is_unchanged"),
    [
        ("0.2.0", "tfidf", True),  # Release 0.3 added this run.
        ("0.2.0", "ease", False),  # 0.2 and 0.3 both had this one, so the user added it.
        ("0.4.0", "tfidf", False),
    ],
)
def test_only_what_an_upgrade_added_is_no_edit(version, missing_run, is_unchanged):
    current = safe_load((REPOSITORY / "conf/base/parameters.yml").read_text())[SECTION]
    recorded = {"runs": {name: run for name, run in current["runs"].items() if name != missing_run}}
    assert (drop_added_defaults(SECTION, current, recorded, version) == recorded) == is_unchanged
