"""The hash of the code that decides a node's outputs."""

import sys
import sysconfig
import uuid
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import joblib
from kedro.framework import project
from kedro.pipeline import Node

from dayzero.pipelines.builders import is_builtin
from dayzero.runtime.files import compute_sha256
from dayzero.storage.source_code import get_library_versions, has_source, hash_source

# These keys of a catalog entry say where the data is, and not how it is read or written.
_LOCATION_KEYS = {"filepath", "path", "credentials", "metadata", "versioned"}


def hash_node_code(
    node: Node, scorer_modules: Iterable[str], entries: Iterable[Mapping[str, Any]]
) -> str:
    """Return a hash of a node's function, of the code that it imports, and of its wiring.

    Args:
        node: Its function may be a partial, a closure, a method or any callable object.
        scorer_modules: Modules that the function loads by name.
        entries: The catalog entries of the team's datasets that the node loads or saves.
    """
    modules = set[str]()
    function = _describe_value(node.func, modules, frozenset())
    if not is_builtin(node):  # Such a hook may replace the node's inputs.
        hooks = (hook for hook in project.settings.HOOKS if hasattr(hook, "before_node_run"))
        modules |= {type(hook).__module__ for hook in hooks} - {"dayzero.pipelines.hooks"}
    arguments = [_describe_entry(entry, modules) for entry in entries]
    sources = sorted(name for name in modules if _is_project_module(name))
    libraries = {name.partition(".")[0] for name in modules.difference(sources)}
    versions = [getattr(sys.modules.get(name), "__version__", None) for name in sorted(libraries)]
    with warnings.catch_warnings(action="ignore"):  # Kedro warns that a partial has no name.
        wiring = repr(node)
    source_hash = hash_source(*sources, *scorer_modules)
    parts = source_hash, function, wiring, arguments, versions, get_library_versions()
    return compute_sha256(parts)[:40]


def _describe_value(value: Any, modules: set[str], ancestors: frozenset[int]) -> Any:
    """Return `value` as plain data, and add the modules of the code in it to `modules`."""
    if id(value) in ancestors:
        return None
    parts: Iterable[Any]
    match value:
        case None | str() | bytes() | int() | float():
            return value
        case type():
            modules.add(value.__module__)
            return value.__qualname__
        case ModuleType():
            modules.add(value.__name__)
            return value.__name__
        case partial():
            parts = value.func, value.args, value.keywords
        case MethodType():
            parts = value.__func__, value.__self__
        case FunctionType():
            modules.add(value.__globals__.get("__name__", "builtins"))
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__qualname__, cells, value.__defaults__, value.__kwdefaults__
        case dict():
            parts = value.items()
        case list() | tuple():
            parts = value
        case _ if hasattr(value, "__wrapped__"):
            parts = type(value), value.__wrapped__
        case _:
            modules.add(type(value).__module__)
            try:
                return joblib.hash(value)
            except Exception:  # An object that cannot be pickled may have changed.
                return uuid.uuid4().hex
    return [_describe_value(part, modules, ancestors | {id(value)}) for part in parts]


def _describe_entry(entry: Mapping[str, Any], modules: set[str]) -> dict[str, Any]:
    """The module of a dataset class of the team's is added to `modules`."""
    module = str(entry.get("type", "")).rpartition(".")[0]
    if module.partition(".")[0] == project.PACKAGE_NAME and has_source(module):
        modules.add(module)
    return {
        key: _describe_entry(value, modules) if isinstance(value, dict) else value
        for key, value in entry.items()
        if key not in _LOCATION_KEYS
    }


def _is_project_module(name: str) -> bool:
    if name.partition(".")[0] in (project.PACKAGE_NAME, "dayzero"):
        return True
    path = getattr(sys.modules.get(name), "__file__", None)
    return bool(path and "site-packages" not in path and sysconfig.get_path("stdlib") not in path)
