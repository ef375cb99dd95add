"""LightFM's BPR beside Cornac's, which Sileo et al. used, by the number of training users.

    python benchmarks/bpr_libraries.py DATA PEER_PYTHON

Both are measured on the notebook's protocol, with the test users' prompts in the training data, as
in the paper, and without. Without them, each test user is folded in alone, by the same code for
both libraries.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TRAINING_USER_COUNTS = (5, 25, 100, 1000)


def train_cornac(path: str) -> None:
    """Replace the likes in the file `path` by Cornac's factors.

    It runs in the peers' environment.
    """
    import cornac

    with np.load(path) as arrays:
        likes, (user_count, item_count) = arrays["likes"], arrays["shape"]
    users, items = ({n: n for n in range(size)} for size in (user_count, item_count))
    columns = (likes[:, 0], likes[:, 1], np.ones(len(likes)))
    dataset = cornac.data.Dataset(user_count, item_count, users, items, columns, seed=0)
    model = cornac.models.BPR(seed=0).fit(dataset)
    np.savez(path, users=model.u_factors, items=model.i_factors, biases=model.i_biases)


def main(data_directory: str, peer_python: str) -> None:
    """Print the comparison on the archive in `data_directory`. `peer_python` runs Cornac."""
    import pandas as pd
    from study_metrics import NOTEBOOK_PROTOCOL, build_study, format_metrics

    from dayzero.evaluation.runs import rank_split
    from dayzero.scorers.base import Training
    from dayzero.scorers.collaborative.bpr import BPR, BPRModel

    study, rows = build_study(Path(data_directory) / "ml-1m.zip", **NOTEBOOK_PROTOCOL), []
    split = study.test_splits[0]
    for user_count in TRAINING_USER_COUNTS:
        for with_prompts in (True, False):
            training = split.select_training_ratings(user_count, with_prompts)
            with tempfile.TemporaryDirectory() as directory:
                path, likes = Path(directory) / "bpr.npz", training.likes
                np.savez(path, likes=np.column_stack(likes.nonzero()), shape=likes.shape)
                subprocess.run([peer_python, __file__, path], check=True)
                cornac = dict(np.load(path))
            lightfm_model = BPR().fit(Training(study.catalogue, training))
            cornac_model = BPRModel(
                training, BPR(), cornac["users"], cornac["items"], cornac["biases"]
            )
            for library, model in (("LightFM", lightfm_model), ("Cornac", cornac_model)):
                result = format_metrics(rank_split(model, split.build_histories(), split), split)
                rows.append(
                    {"users": user_count, "prompts": with_prompts, "library": library} | result
                )
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    train_cornac(sys.argv[1]) if len(sys.argv) == 2 else main(*sys.argv[1:])
