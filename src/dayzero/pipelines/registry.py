"""Combining a project's pipelines with dayzero's."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module

from kedro.framework import project
from kedro.pipeline import Node, Pipeline

from dayzero.errors import InputError
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.builders import get_node_name

type Registry = Callable[[], dict[str, Pipeline]]

DEFAULT_PIPELINE = "__default__"
# By table, the dataset from which `ingestion` reads it.
RAW_TABLES = {"catalogue": "raw_catalogue", "ratings": "raw_ratings"}


def add_dayzero_pipelines(register_pipelines: Registry) -> Registry:
    """Decorate a project's `register_pipelines`, so that it returns dayzero's pipelines too."""

    @wraps(register_pipelines)
    def register_all() -> dict[str, Pipeline]:
        # Otherwise `find_pipelines` looks only for those that a run names, and fails on dayzero's.
        project.pipelines.set_requested(None)
        return combine_pipelines(register_pipelines())

    return register_all


def combine_pipelines(custom: dict[str, Pipeline]) -> dict[str, Pipeline]:
    """Return dayzero's pipelines and `custom`, with all their nodes in `__default__`.

    A default node of `custom` replaces the node of dayzero's that has the same outputs. If it makes
    `catalogue` or `ratings` from other data, its table goes through dayzero's reader instead.
    """
    builtin = {n: import_module(f"dayzero.pipelines.{n}").create_pipeline() for n in PIPELINES}
    # The template's `sum` of no pipelines is 0.
    custom = {name: pipeline or Pipeline([]) for name, pipeline in custom.items()}
    default = custom.pop(DEFAULT_PIPELINE, None) or sum(custom.values(), Pipeline([]))

    fed_tables = _find_fed_tables(default)
    targets = {name: fed_tables & pipeline.all_outputs() for name, pipeline in custom.items()}
    default = _redirect_outputs(default, fed_tables)
    custom = {name: _redirect_outputs(pipeline, fed_tables) for name, pipeline in custom.items()}

    custom_outputs = default.all_outputs()
    for name, pipeline in builtin.items():
        replaced = [node for node in pipeline.nodes if custom_outputs & set(node.outputs)]
        for node in replaced:
            _check_replacement(node, custom_outputs)
        # The pipeline still runs alone, as it has the team's nodes that it depends on.
        supplied = custom_outputs & (
            pipeline.all_outputs() | set(RAW_TABLES.values()) & pipeline.inputs()
        )
        upstream = default.to_outputs(*supplied) if supplied else Pipeline([])
        builtin[name] = pipeline - Pipeline(replaced) + upstream
    default = sum(builtin.values(), default)
    for name, tables in targets.items():
        if tables:
            custom[name] += default.to_outputs(*tables)
    for name, pipeline in custom.items():
        builtin[name] = builtin.get(name, Pipeline([])) + pipeline
    return {DEFAULT_PIPELINE: default, **builtin}


def _find_fed_tables(pipeline: Pipeline) -> set[str]:
    """Return the tables that `pipeline` makes, other than from their raw dataset."""
    return {
        name
        for name, raw_name in RAW_TABLES.items()
        if name in pipeline.all_outputs() and raw_name not in pipeline.to_outputs(name).datasets()
    }


def _redirect_outputs(pipeline: Pipeline, tables: set[str]) -> Pipeline:
    """Return `pipeline` with each of `tables` written to its raw dataset."""
    nodes = []
    for node in pipeline.nodes:
        outputs = {name: RAW_TABLES[name] for name in tables & set(node.outputs)}
        nodes += Pipeline([node], outputs=outputs).nodes if outputs else [node]
    return Pipeline(nodes)


def _check_replacement(node: Node, custom_outputs: set[str]) -> None:
    if missing := sorted(set(node.outputs) - custom_outputs):
        name = min(custom_outputs & set(node.outputs))
        raise InputError(
            f"A node of the project makes {name}, as dayzero's {get_node_name(node)} does. Rename "
            f"that dataset or, to replace {get_node_name(node)}, make {', '.join(missing)} too."
        )
