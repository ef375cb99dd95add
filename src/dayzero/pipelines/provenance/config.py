"""Kedro's configuration loader, with dayzero's environments and defaults."""

import sys
from copy import copy
from pathlib import Path
from typing import Any

from kedro.config import OmegaConfigLoader
from omegaconf import OmegaConf

from dayzero.errors import InputError
from dayzero.lineage.config import (
    BASE_ENVIRONMENT,
    OPTIONAL_CREDENTIALS,
    find_layers,
    merge_layers,
    needs_packaged_base,
    read_packaged_base,
    select_environment,
)
from dayzero.pipelines import PIPELINES

_LAYERED_KEYS = ("catalog", "parameters", "globals", "credentials")


class ConfigLoader(OmegaConfigLoader):
    """Puts dayzero's base below the project's, and adds the resolver `${environment:}`.

    Args:
        conf_source: A conf/ directory, an archive of one, or its URL.
        env: By default KEDRO_ENV, or else `default_run_env`, or else `local`.
        options: Those of `OmegaConfigLoader`.
    """

    def __init__(self, conf_source: str | Path, env: str | None = None, **options: Any) -> None:
        if (base := options.get("base_env", BASE_ENVIRONMENT)) != BASE_ENVIRONMENT:
            raise InputError(f"dayzero needs base_env to be 'base', and it is {base!r}.")
        self.environment = select_environment(env, options.get("default_run_env"))
        self._layers = list(dict.fromkeys((BASE_ENVIRONMENT, self.environment)))
        if not Path(conf_source).is_file() and "://" not in str(conf_source):
            self._layers = find_layers(Path(conf_source), self.environment)
        self._needs_packaged_base = needs_packaged_base(Path(conf_source))
        layers = self._layers or [BASE_ENVIRONMENT]
        options |= {"base_env": layers[0], "default_run_env": layers[-1]}
        super().__init__(conf_source, None, **options)
        # The server of `kedro viz run` calls no hook, but it does create this loader.
        if "kedro_viz.api.apps" in sys.modules:
            from dayzero.pipelines.provenance.graph.server import extend_viz_server

            extend_viz_server(self)

    def __getitem__(self, key: str) -> dict[str, Any]:
        # Resolvers are global, and one command may read several environments.
        OmegaConf.register_resolver("environment", lambda: self.environment, replace=True)
        self._register_globals_resolver()  # Kedro has no public way to register these two.
        self._register_runtime_params_resolver()
        if key in self or key not in _LAYERED_KEYS:
            return dict(super().__getitem__(key))
        # Kedro applies --params only to a layer that has files, but `inherit` needs them in each.
        overrides = {
            name: value
            for name, value in self.runtime_params.items()
            if key == "parameters" and name in PIPELINES
        }
        layers = [self._read_layer(name, key) or overrides for name in self._layers]
        if key == "credentials":
            layers.insert(0, {name: {} for name in OPTIONAL_CREDENTIALS})
        elif self._needs_packaged_base:
            global_values = {} if key == "globals" else self._globals
            base = read_packaged_base(key, self.environment, global_values, self.runtime_params)
            layers.insert(0, base)
        return merge_layers(key, layers, self.merge_strategy.get(key, "").lower() == "soft")

    def read_without_overrides(self) -> dict[str, Any]:
        """Return the parameters without the `--params` that set dayzero's sections."""
        loader = copy(self)
        loader.runtime_params = {k: v for k, v in self.runtime_params.items() if k not in PIPELINES}
        return loader["parameters"]

    def _read_layer(self, name: str, key: str) -> dict[str, Any]:
        loader = copy(self)
        loader.base_env = loader.default_run_env = name
        return dict(OmegaConfigLoader.__getitem__(loader, key))
