"""Hashes of the code behind a result, for cache keys. Comments and layout do not affect them."""

import ast
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from dayzero.storage.cache import Arrays, get_or_compute

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"(?m)^ *(?:lazy +)?(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))")
# These modules affect scheduling, caching and display, and never a result.
_NO_EFFECT = re.compile(
    r"dayzero(\.errors|\.lm\.(cost|devices|weights)|\.runtime|\.(runtime|storage)\."
    r"(cache|checkpoints|cluster|files|hashes|memory|options|progress|source_code|threads|workers))?"
)
_ENCODER_LIBRARIES = ("tokenizers", "torch", "transformers")
_LIBRARIES = "lightfm-next numpy pandas scikit-learn scikit-surprise scipy wordfreq"


@cache
def hash_source(*modules: str) -> str:
    """Return a hash of `modules` and of their transitive imports.

    For a module from outside dayzero, imports are followed within its directory, or only within
    its package if that directory is site-packages.
    """
    return _hash_code(_find_sources(modules, "dayzero"))


@cache
def hash_encoder_code(module: str) -> str:
    """Return a hash of an encoder's `module`, of what it runs of `lm/`, and of torch's version.

    An encoder is given plain text, so no other code can change an encoding.
    """
    versions = [get_library_versions().get(name) for name in _ENCODER_LIBRARIES]
    return sha256(
        f"{_hash_code(_find_sources([module], 'dayzero.lm'))}{versions}".encode()
    ).hexdigest()


def has_source(module: str) -> bool:
    """Return whether the source of `module` is on this machine, without importing anything."""
    return _find_module(module)[0] is not None


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed versions of the libraries that can change a numeric result."""
    from importlib.metadata import PackageNotFoundError, version

    versions = {}
    for name in sorted([*_LIBRARIES.split(), *_ENCODER_LIBRARIES]):
        with suppress(PackageNotFoundError):  # Windows has no LightFM, and Intel Macs no torch.
            versions[name] = version(name)
    return versions


def _find_module(module: str) -> tuple[Path | None, Path]:
    """Return the source file of `module`, and the directory in which its imports resolve."""
    root = _find_import_root(module)
    source = _locate_source(module, root)
    # A script, or a module that was loaded from its path, cannot be found by its name.
    loaded_file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    if not source and loaded_file.suffix == ".py" and loaded_file.is_file():
        return loaded_file, loaded_file.parent
    return source, root


def _find_sources(modules: Iterable[str], package: str) -> list[Path]:
    """Return the files of `modules` and their imports. Of dayzero, only `package` is followed."""
    sources, pending = set[Path](), [(module, *_find_module(module)) for module in modules]
    while pending:
        module, source, root = pending.pop()
        if not source or source in sources:
            continue
        sources.add(source)
        importer = module.partition(".")[0]
        list_imports = _list_package_imports if importer == "dayzero" else _list_imports
        for name in list_imports(source, module):
            imported = name.partition(".")[0]
            if imported == "dayzero":
                if f"{name}.".startswith(f"{package}."):
                    pending.append((name, _locate_source(name, _PACKAGE.parent), _PACKAGE.parent))
            elif importer != "dayzero" and (imported == importer or root.name != "site-packages"):
                pending.append((name, _locate_source(name, root), root))
    return list(sources)


def _add_data_files(sources: list[Path]) -> list[Path]:
    """A module's templates and fitted weights are named after it."""
    prefixes = {(source.parent, source.stem) for source in sources}
    return sources + [
        file
        for directory in {directory for directory, _ in prefixes}
        for pattern in ("*.jinja", "*.json")
        for file in directory.glob(pattern)
        if (directory, file.name.partition(".")[0]) in prefixes
    ]


def _hash_code(sources: list[Path]) -> str:
    contents = {file: file.read_bytes() for file in _add_data_files(sources)}

    def compute_hash() -> Arrays:
        parts = (_dump_syntax(c) if file.suffix == ".py" else c for file, c in contents.items())
        return {"sha256": np.array(_hash_contents(parts))}

    # Parsing would add a quarter of a second to every command, so its result is cached.
    key = "syntax", sys.version_info[:2], _hash_contents(contents.values())
    return str(get_or_compute("hashes", key, compute_hash)["sha256"])


def _hash_contents(contents: Iterable[bytes]) -> str:
    return sha256(b"".join(sorted(sha256(content).digest() for content in contents))).hexdigest()


def _dump_syntax(source: bytes) -> bytes:
    """Return the syntax tree of `source`, without its docstrings and line numbers."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # Importing the module reports it.
        return source
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.dump(tree).encode()


def _find_import_root(module: str) -> Path:
    """Return the directory of the top-level package of `module`, without importing it."""
    top = module.partition(".")[0]
    with suppress(ValueError):  # A notebook's module has no source.
        if top != "dayzero" and (spec := find_spec(top)):
            locations = list(spec.submodule_search_locations or ()) or [spec.origin or ""]
            return Path(locations[0]).parent
    return _PACKAGE.parent


def _list_imports(source: Path, module: str) -> list[str]:
    package = module.split(".") if source.stem == "__init__" else module.split(".")[:-1]
    names = []
    for origin, parts, plain_import in _IMPORT.findall(source.read_text("utf-8", "replace")):
        if dots := len(origin) - len(origin.lstrip(".")):
            origin = ".".join(filter(None, [*package[: len(package) + 1 - dots], origin[dots:]]))
        names += [
            plain_import or origin,
            *(f"{origin}.{part}" for part in re.findall(r"\w+", parts)),
        ]
    return names


# The nodes of one run share most of the package's modules, which do not change within a process.
_list_package_imports = cache(_list_imports)


@cache
def _locate_source(module: str, root: Path) -> Path | None:
    if _NO_EFFECT.fullmatch(module):
        return None
    path = root.joinpath(*module.split("."))
    return next((p for p in (path / "__init__.py", path.with_suffix(".py")) if p.is_file()), None)
