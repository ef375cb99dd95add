"""The clone's pipelines: dayzero's, and those that `kedro pipeline create` has added."""

from importlib import import_module
from pkgutil import iter_modules

from kedro.pipeline import Pipeline

from dayzero import pipelines
from dayzero.pipelines.registry import add_dayzero_pipelines


@add_dayzero_pipelines
def register_pipelines() -> dict[str, Pipeline]:
    """Return each pipeline by name, and all of them as `__default__`."""
    modules = {
        name: import_module(f"{pipelines.__name__}.{name}")
        for _, name, is_package in iter_modules(pipelines.__path__)
        if is_package and name not in pipelines.PIPELINES
    }
    return {n: m.create_pipeline() for n, m in modules.items() if hasattr(m, "create_pipeline")}
