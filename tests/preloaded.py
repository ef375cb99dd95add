"""Imports the libraries that dominate a command's start-up, in the server of `forks.py`."""

import atexit
import compileall
import gc
import inspect
import sys
from importlib import import_module
from pathlib import Path

_LIBRARIES = """
alembic.command attrs click distributed dynaconf fastapi filelock fsspec.implementations.local
jinja2 joblib kedro.config kedro.io kedro.pipeline lightfm omegaconf pandas
pandera.backends.pandas.builtin_checks pandera.backends.pandas.container pandera.pandas pathspec
plotly.graph_objects plotly.io plotly.offline plotly.subplots prometheus_client psycopg pyarrow.csv
pyarrow.dataset pyarrow.json pyarrow.parquet pydantic pytest rapidfuzz requests rich.logging
rich.traceback s3fs scipy.stats sklearn.feature_extraction.text sklearn.linear_model
sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite torch tqdm
transformers.models.auto.modeling_auto transformers.models.auto.tokenization_auto
transformers.models.bert.modeling_bert transformers.models.gpt2.modeling_gpt2 uvicorn wordfreq
"""

gc.disable()
for library in _LIBRARIES.split():
    import_module(library)
sys.modules["wordfreq"].zipf_frequency("the", "en")  # reads its table
sys.modules["plotly.subplots"].make_subplots(1, 2).add_bar().add_scatter().to_json()  # its classes
inspect.getmodule(inspect.currentframe())  # lists every module's file, as Kedro's settings will
# Under PYTHONDONTWRITEBYTECODE each command would compile the package anew.
compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)
# A child whose garbage collector traversed these objects would copy all their pages.
gc.freeze()
atexit.register(gc.unfreeze)  # Triton would list frozen objects as leaks.
gc.enable()

# These read the working directory and the environment as they are imported.
assert not {"dayzero", "kedro.framework.project"} & sys.modules.keys()
