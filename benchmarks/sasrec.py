"""RecTools' SASRec on the split of next_item.py, measured as it trains.

    .venv-rectools/bin/python benchmarks/sasrec.py DATA SET SECONDS

It trains for SECONDS of the processor's time, and prints its accuracy on the test events five times
on the way. So its curve is read off the test events themselves, which favours it.
"""

import logging
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.item_net import IdEmbeddingsItemNet

K, CHECKPOINT_COUNT = 10, 5
# The network of the SASRec+ paper, with the lengths that it gives these sets.
SETTINGS = {"n_blocks": 2, "n_heads": 1, "n_factors": 64, "dropout_rate": 0.1, "lr": 1e-3}
MAX_SESSION_LENGTHS = {"ml-1m-ordered": 200, "amazon-beauty": 50}


class LearningCurve(Callback):
    """Prints `measure_accuracy()` at even intervals, and stops training after `seconds` of CPU."""

    def __init__(self, measure_accuracy, seconds: float) -> None:
        self.measure_accuracy = measure_accuracy
        self.seconds = seconds
        self.elapsed_seconds = 0.0
        self.checkpoint_count = 0

    def on_train_epoch_start(self, trainer, module) -> None:
        self.started = time.process_time()

    def on_train_epoch_end(self, trainer, module) -> None:
        self.elapsed_seconds += time.process_time() - self.started
        if (
            due := int(CHECKPOINT_COUNT * self.elapsed_seconds / self.seconds)
        ) > self.checkpoint_count:
            self.checkpoint_count, trainer.should_stop = due, due >= CHECKPOINT_COUNT
            epoch_count, metrics = trainer.current_epoch + 1, self.measure_accuracy()
            print(f"| {epoch_count} | {self.elapsed_seconds:.0f} | {metrics} |", flush=True)
            module.train()


def main(data_directory: Path, name: str, seconds: float) -> None:
    """Train SASRec and print its learning curve.

    Args:
        data_directory: Holds catalogues/.
        name: The set.
        seconds: The CPU time to train for.
    """
    log = pd.read_csv(data_directory / "catalogues" / name / "ratings.csv.gz")
    log = log.assign(weight=1, datetime=pd.to_datetime(log["timestamp"], unit="s"))
    log = log.sort_values(["user_id", "timestamp"])[["user_id", "item_id", "weight", "datetime"]]
    later_count = log.groupby("user_id").cumcount(ascending=False)
    histories, test = Dataset.construct(log[later_count >= 1]), log[later_count == 0]

    def measure_accuracy() -> str:
        model.is_fitted = True
        lists = model.recommend(test["user_id"], histories, K, filter_viewed=True)
        ranks = test.merge(lists, "left", ["user_id", "item_id"])["rank"].to_numpy()
        metrics = ranks <= K, np.nan_to_num(1 / np.log2(ranks + 1))
        return " | ".join(f"{m.mean():.3f} ± {1.96 * m.std() / len(m) ** 0.5:.3f}" for m in metrics)

    disabled_outputs = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(
        max_epochs=-1,
        accelerator="cpu",
        callbacks=[LearningCurve(measure_accuracy, seconds)],
        **disabled_outputs,
    )
    model = SASRecModel(
        **SETTINGS,
        session_max_len=MAX_SESSION_LENGTHS[name],
        loss="softmax" if name == "ml-1m-ordered" else "sampled_softmax",
        n_negatives=64,
        item_net_block_types=(IdEmbeddingsItemNet,),
        get_trainer_func=lambda: trainer,
    )
    print("| Epochs | Seconds | HR@10 | nDCG@10 |\n" + "| --- " * 4 + "|")
    model.fit(Dataset.construct(log[later_count >= 2]))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
