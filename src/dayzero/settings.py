"""Kedro's project settings. A team's project imports them into its own settings.py."""

import logging
import os

from dayzero.pipelines.hooks import RUN_HOOKS
from dayzero.pipelines.provenance.config import ConfigLoader
from dayzero.pipelines.session import Session

# Kedro's command loads this file before its telemetry plugin first asks for consent.
os.environ["KEDRO_DISABLE_TELEMETRY"] = "true"
# provenance/viz_metadata.py does the work of Kedro-Viz's hooks.
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-viz")

HOOKS = (RUN_HOOKS,)
SESSION_CLASS = Session
CONFIG_LOADER_CLASS = ConfigLoader
CONFIG_LOADER_ARGS = {"merge_strategy": {"parameters": "soft", "globals": "soft"}}

# A team's logging.yml does not name this logger, which reports the skipped nodes.
if not logging.getLogger("dayzero").level:
    logging.getLogger("dayzero").setLevel(logging.INFO)
