"""An estimate of an item's popularity, from the default language model's state at its title.

    estimate = Σ_d w_d · (state_d − mean_d) / std_d, with the catalogue's mean and std

benchmarks/fit_weights.py fits w to the popularity of books and games. No film enters it, so it
knows nothing of the ratings on which the demo and the papers are measured.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dayzero.data.arrays import Floats
from dayzero.encoders.language_model import LanguageModelEncoder, get_model_signature

HEAD_PATH = Path(__file__).with_suffix(".json")


def find_head_weights(encoder: LanguageModelEncoder, width: int) -> Floats | None:
    """Return the head's weights, or None unless `encoder` runs the model that it was fitted to.

    Args:
        encoder: Its model is recognised by name or by signature.
        width: The width of its hidden states.
    """
    head = _load_head()
    if width != len(head["weights"]):
        return None
    if encoder.weights.name != head["model"]:
        from dayzero.lm.model import load_language_model

        actual = get_model_signature(load_language_model(encoder.weights, encoder.precision))
        if not np.allclose(actual, head["signature"], atol=1e-3):
            return None
    return np.array(head["weights"], np.float32)


@cache
def _load_head() -> dict[str, Any]:
    head: dict[str, Any] = json.loads(HEAD_PATH.read_bytes())
    return head
