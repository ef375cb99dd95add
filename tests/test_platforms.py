"""Windows has no LightFM, and Intel Macs have no torch."""

import subprocess
import sys

SCRIPT_WITHOUT_LIBRARIES = """
from importlib import metadata
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = (
    lambda name, *args: None if name in ("torch", "lightfm") else find(name, *args)
)
installed = metadata.version
metadata.version = lambda name: installed("absent" if name in ("torch", "lightfm-next") else name)

import dayzero
from dayzero.evaluation.default_experiments import build_default_experiments

print(sorted({"bpr", "ease"} & {run.scorer for run in build_default_experiments()}))
for settings in ({"settings": {"index": False}}, {"scorer": "bpr"}, {}):
    try:
        recommender = dayzero.Recommender("films.csv", "ratings.csv", **settings)
        print(len(recommender.recommend(user="u1", k=3)))
    except dayzero.InputError as error:
        print(error)
"""


def test_other_scorers_work_without_torch_and_lightfm(files):
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT_WITHOUT_LIBRARIES], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    default_scorers, row_count, bpr_error, index_error = process.stdout.splitlines()
    assert (default_scorers, row_count) == ("['ease']", "3")
    assert bpr_error.startswith("BPR needs lightfm-next")
    assert "needs torch" in index_error
