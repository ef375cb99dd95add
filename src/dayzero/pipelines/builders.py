"""Constructors for nodes and pipelines that describe themselves in Kedro-Viz."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import yaml
from kedro.io.core import is_parameter
from kedro.pipeline import Node, Pipeline
from kedro.pipeline.preview_contract import TextPreview

from dayzero.lineage.config import PACKAGED_CONF
from dayzero.pipelines import PIPELINES


def build_pipeline(name: str, *nodes: Node) -> Pipeline:
    """Return `nodes` with `name` as their tag and namespace, which is one box in Kedro-Viz."""
    return Pipeline(nodes, tags=name, namespace=name, prefix_datasets_with_namespace=False)


def is_builtin(node: Node) -> bool:
    """Return whether `node` is in one of dayzero's pipelines, with dayzero's function."""
    module = getattr(node.func, "__module__", None)
    return node.namespace in PIPELINES and module == f"dayzero.pipelines.{node.namespace}.nodes"


def get_node_name(node: Node) -> str:
    """Return the name of `node`, without its namespace if it is dayzero's."""
    return node.name.rpartition(".")[2] if is_builtin(node) else node.name


def list_parameter_names(node: Node) -> list[str]:
    """Return the dotted name of each parameter of `node`. Kedro's name for all is `parameters`."""
    return [name.removeprefix("params:") for name in node.inputs if is_parameter(name)]


def list_dataset_names(names: Iterable[str]) -> list[str]:
    """Return `names` without the parameters, and without transcoding suffixes such as `@pandas`."""
    return list(dict.fromkeys(name.partition("@")[0] for name in names if not is_parameter(name)))


def name_parameters(section: str, *settings: str) -> list[str]:
    """Return the node inputs for the `settings` of one `section` of the parameters."""
    return [f"params:{section}.{setting}" for setting in settings]


def build_node(function: Callable[..., Any], inputs: Any, outputs: str | list[str]) -> Node:
    """Return a node that is named after `function`, with the datasets `inputs` and `outputs`.

    Kedro-Viz shows no dataset's description, so the node's preview has those of its outputs.
    """

    def build_preview() -> TextPreview:
        entries = yaml.safe_load((PACKAGED_CONF / "base/catalog.yml").read_bytes())
        names = [outputs] if isinstance(outputs, str) else outputs
        descriptions = [f"{name}: {entries[name]['metadata']['description']}" for name in names]
        return TextPreview("\n\n".join([inspect.getdoc(function) or "", *descriptions]))

    with warnings.catch_warnings(action="ignore"):  # Kedro marks node previews as experimental.
        return Node(function, inputs, outputs, name=function.__name__, preview_fn=build_preview)
