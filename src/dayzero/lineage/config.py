"""Locating a project, and reading its configuration without Kedro."""

import os
import re
import shlex
import tomllib
from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError, OmegaConfBaseException
from omegaconf.resolvers import oc
from yaml import YAMLError

from dayzero.errors import InputError, build_unknown_name_error

DEFAULT_ENVIRONMENT = "local"
BASE_ENVIRONMENT = "base"
# In credentials.yml, this entry's `url` is a database URL of the catalog with its secrets.
DATABASE_CREDENTIALS = "database"
OPTIONAL_CREDENTIALS = ("data_root", DATABASE_CREDENTIALS)  # which the catalog always names
_PACKAGE = Path(__file__).parents[1]
# A wheel has the configuration inside the package, and a checkout has it beside src/.
PACKAGED_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
_MISSING = object()
_packaged_layers: dict[str, dict[str, Any]] = {}


def is_project(directory: Path) -> bool:
    """Return whether `directory` has the pyproject.toml of a Kedro project."""
    try:
        settings = tomllib.loads((directory / "pyproject.toml").read_text(encoding="utf-8"))
    except OSError, ValueError:
        return False
    return "package_name" in settings.get("tool", {}).get("kedro", {})


def find_project_directory() -> Path:
    """Return the project that contains the working directory, or else that directory."""
    return next(filter(is_project, (Path.cwd(), *Path.cwd().parents)), Path.cwd())


def get_conf_directory(project: Path) -> Path:
    """Return the conf/ of `project`, or the packaged one if that directory is not a project."""
    return project / "conf" if is_project(project) else PACKAGED_CONF


def list_environments(conf_directory: Path) -> list[str]:
    """Return the environments of `conf_directory`, sorted. The default one always exists."""
    names = (path.name for path in conf_directory.glob("*") if path.is_dir())
    return sorted({DEFAULT_ENVIRONMENT, *names} - {BASE_ENVIRONMENT})


def select_environment(environment: str | None, default: str | None = None) -> str:
    """Return `environment`, or else KEDRO_ENV, or else `default`, or else `local`."""
    return environment or os.environ.get("KEDRO_ENV") or default or DEFAULT_ENVIRONMENT


def find_layers(conf_directory: Path, environment: str) -> list[str]:
    """Return which of the base and `environment` are directories in `conf_directory`."""
    if environment not in (BASE_ENVIRONMENT, *list_environments(conf_directory)):
        raise build_unknown_name_error(
            "environment", environment, list_environments(conf_directory)
        )
    names = dict.fromkeys((BASE_ENVIRONMENT, environment))
    return [name for name in names if (conf_directory / name).is_dir()]


def list_base_keys(key: str, conf_directory: Path = PACKAGED_CONF) -> set[str]:
    """Return the top-level names in base/`key`.yml of `conf_directory`, without parsing it."""
    path = conf_directory / BASE_ENVIRONMENT / f"{key}.yml"
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    return set(re.findall(r"(?m)^([a-z]\w*):", text))


def needs_packaged_base(conf_directory: Path) -> bool:
    """Return whether `conf_directory` lacks a full copy of dayzero's base, as the clone has."""
    return not list_base_keys("catalog") <= list_base_keys("catalog", conf_directory)


def format_run_command(project: Path, environment: str) -> str:
    """Return the command that runs `environment` in `project`. `kedro run` needs a project."""
    option = "" if environment == DEFAULT_ENVIRONMENT else f" --env {shlex.quote(environment)}"
    return f"{'kedro' if is_project(project) else 'dayzero'} run{option}"


def merge_configs(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `layers` recursively. Later ones take precedence."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, Mapping):
                previous = merged.get(name)
                value = merge_configs(previous if isinstance(previous, dict) else {}, value)
            merged[name] = value
    return merged


def merge_layers(key: str, layers: Sequence[Mapping[str, Any]], is_soft: bool) -> dict[str, Any]:
    """Return the configuration that `layers` give. A later layer takes precedence.

    Args:
        key: `catalog`, `parameters`, `globals` or `credentials`.
        layers: The packaged base, the project's base and the environment, if each is in use.
        is_soft: Whether every top-level entry is merged recursively, and not replaced. dayzero's
            parameters and globals always are.
    """
    values = {name: value for layer in layers for name, value in layer.items()}
    builtin_names = list_base_keys(key) if key in ("parameters", "globals") else set()
    values |= {n: v for n, v in merge_configs(*layers).items() if is_soft or n in builtin_names}
    for name in builtin_names & values.keys():
        if isinstance(values[name], dict) and values[name].get("inherit") is False:
            sections = [layer.get(name) or {} for layer in layers]
            start = max(i for i, section in enumerate(sections) if section.get("inherit") is False)
            values[name]["runs"] = merge_configs(*sections[start:]).get("runs", {})
    return values


class EnvironmentConfig(Protocol):
    """The `catalog`, `parameters`, `credentials` and `globals` of one environment."""

    environment: str

    def __getitem__(self, key: str) -> dict[str, Any]: ...


class ConfigReader:
    """Reads conf/ by the rules of Kedro's `OmegaConfigLoader`, for commands that run no pipeline.

    It does not import the project's code, so a team's entry that needs a resolver of theirs stays
    unresolved.

    Args:
        project: The project's directory, or any other for the packaged configuration.
        environment: By default KEDRO_ENV, or else `local`.
        overrides: The values of `--params`.
    """

    def __init__(
        self,
        project: Path,
        environment: str | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.environment, self._overrides = select_environment(environment), dict(overrides or {})
        conf_directory = get_conf_directory(project)
        layers = find_layers(conf_directory, self.environment)
        self._needs_packaged_base = needs_packaged_base(conf_directory)
        self._directories = [conf_directory / name for name in layers]
        self._globals: dict[str, Any] = {}
        self._globals = self["globals"]

    def __getitem__(self, key: str) -> dict[str, Any]:
        # Resolvers are global, and one command may read several environments.
        resolvers: dict[str, Any] = {
            "environment": lambda: self.environment,
            "globals": partial(_select_value, self._globals),
            "runtime_params": partial(_select_value, self._overrides),
            **({"oc.env": oc.env} if key == "credentials" else {}),
        }
        for name, resolver in resolvers.items():
            OmegaConf.register_resolver(name, resolver, replace=True)
        overrides = self._overrides if key == "parameters" else {}
        required = OPTIONAL_CREDENTIALS if key == "credentials" else list_base_keys(key)
        layers = [_read_layer(d, key, overrides, required) for d in self._directories]
        if self._needs_packaged_base:
            base = read_packaged_base(key, self.environment, self._globals, self._overrides)
            layers.insert(0, base)
        return merge_layers(key, layers, is_soft=key in ("parameters", "globals"))


def read_packaged_base(
    key: str, environment: str, global_values: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return dayzero's base layer. It is cached, as OmegaConf takes 0.1 s to resolve the catalog.

    Args:
        key: `catalog`, `parameters`, `globals` or `credentials`.
        environment: The value of the registered resolver `environment`.
        global_values: Those of the resolver `globals`.
        overrides: Those of the resolver `runtime_params`.
    """
    if key == "catalog":  # It refers to top-level names alone, such as `ratings`.
        overrides = {k: v for k, v in overrides.items() if k in list_base_keys("globals")}
    cache_key = repr((key, environment, global_values, overrides))
    if cache_key not in _packaged_layers:
        _packaged_layers[cache_key] = _read_layer(
            PACKAGED_CONF / BASE_ENVIRONMENT,
            key,
            overrides if key == "parameters" else {},
            list_base_keys(key),
        )
    return deepcopy(_packaged_layers[cache_key])


def _read_layer(
    directory: Path, key: str, overrides: Mapping[str, Any], required: Container[str]
) -> dict[str, Any]:
    """Return one layer of the configuration, by the resolvers that are registered.

    Args:
        directory: The layer, such as conf/base.
        key: `catalog`, `parameters`, `globals` or `credentials`.
        overrides: Values that take precedence over the files'.
        required: The top-level names for which an unresolved reference is an error.
    """
    patterns = ["globals.yml"] if key == "globals" else [f"{key}*/**/*", f"**/{key}*"]
    paths = {
        path
        for pattern in patterns
        for path in directory.glob(pattern)
        if path.suffix in (".yml", ".yaml", ".json")
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    }
    if not paths:
        return dict(overrides)
    try:
        config = OmegaConf.unsafe_merge(*map(_load_file, sorted(paths)), dict(overrides))
        values: Any = OmegaConf.to_container(config)
        for name in values:
            try:
                value = config[name]
                is_container = OmegaConf.is_config(value)
                values[name] = (
                    OmegaConf.to_container(value, resolve=True) if is_container else value
                )
            except OmegaConfBaseException:
                if name in required:
                    raise
    except OmegaConfBaseException as error:
        raise InputError(f"The {key} in {directory} cannot be read: {error}") from None
    # Outside the parameters, a leading underscore marks a template.
    return {
        name: value
        for name, value in values.items()
        if key == "parameters" or not str(name).startswith("_")
    }


def _load_file(path: Path) -> DictConfig:
    try:
        config = OmegaConf.load(path)
    except (YAMLError, OmegaConfBaseException, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(config, DictConfig):
        raise InputError(f"{path} must be a mapping of names to values, and is a list.")
    return config


def _select_value(values: dict[str, Any], dotted_name: str, default: Any = _MISSING) -> Any:
    value = OmegaConf.select(OmegaConf.create(values), dotted_name, default=default)
    if value is _MISSING:
        raise InterpolationResolutionError(f"{dotted_name!r} is not set, and has no default.")
    return value
