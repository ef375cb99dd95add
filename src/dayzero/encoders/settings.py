"""How the item index is built."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from dayzero.runtime.options import Options

LARGE_MODEL, SMALL_MODEL = "HuggingFaceTB/SmolLM2-1.7B", "HuggingFaceTB/SmolLM2-135M"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NONE = "none"


class IndexSettings(Options):
    """The pretrained models of the item index, and their limits."""

    model: str = LARGE_MODEL
    kind: str = "movies"
    precision: Literal["stored", "float32", "bfloat16", "float16"] = "stored"
    encoder: str = "auto"
    # The default costs 13 GFLOP per title on MovieLens 1M, including the smaller models.
    max_titles: PositiveInt | Literal["all"] = 3000

    def list_encoders(self) -> list[str]:
        """Return the candidate sentence encoders: the named one, the two defaults, or none.

        If `model` is a directory there may be no network, so the defaults are not downloaded.
        """
        if self.encoder != "auto":
            return [] if self.encoder == NONE else [self.encoder]
        is_offline = Path(self.model).expanduser().is_dir()
        return [] if is_offline else [ENGLISH_ENCODER, MULTILINGUAL_ENCODER]

    def get_probe_model(self) -> str:
        """Return the model that tests whether `model` knows the titles, and which it knows best."""
        return SMALL_MODEL if self.model == LARGE_MODEL else self.model

    def list_pretrained_models(self) -> list[str]:
        """Return every model that may be used. Which ones are depends on the catalogue."""
        names = dict.fromkeys([self.model, self.get_probe_model(), *self.list_encoders()])
        return [name for name in names if name != NONE]

    def to_index_settings(self) -> IndexSettings:
        """Return only the index's settings, without those of a subclass."""
        return IndexSettings(**self.model_dump(include=set(IndexSettings.model_fields)))
