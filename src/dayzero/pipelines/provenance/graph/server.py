"""The additions to the server of `kedro viz run`.

That server has no hook and no option for its page, and reads one status file for all environments.
So its application gets the export's page, and answers from the environment's records.
"""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from kedro.io import MemoryDataset
from kedro_viz.api import apps
from kedro_viz.api.apps import create_api_app_from_project
from kedro_viz.api.rest.responses.version import get_static_version_response
from kedro_viz.data_access import data_access_manager
from kedro_viz.models.flowchart.nodes import DataNode, ParametersNode, TaskNode

from dayzero.errors import InputError
from dayzero.lineage.config import EnvironmentConfig
from dayzero.lineage.store import LineageStore
from dayzero.pipelines import PIPELINES
from dayzero.pipelines.parameters import Parameters, select_builtin_parameters
from dayzero.pipelines.provenance.datasets import AtomicDataset
from dayzero.pipelines.provenance.graph.page import (
    REPORT_DATASET,
    REPORT_FILE,
    REPORT_LINK,
    customise_page,
)
from dayzero.pipelines.provenance.node_parameters import convert_to_json
from dayzero.pipelines.provenance.viz_metadata import build_run_status, compute_statistics

type Handler = Callable[[Request], Awaitable[Any]]

_NOTICE_STYLE = "padding: .6rem 1rem; max-width: none; background: #fff3cd"


def extend_viz_server(config: EnvironmentConfig) -> None:
    """Make the application that this process is about to create show the runs of `config`."""

    def create_app(project_path: Path, autoreload: bool = False) -> FastAPI:
        app: FastAPI = create_api_app_from_project(project_path, autoreload)
        open_store = partial(LineageStore, project_path, config)  # A run may add datasets.
        _fill_default_settings(config)
        _add_routes(app, open_store)
        _add_middleware(app, open_store)
        return app

    apps.create_api_app_from_project = create_app
    logging.getLogger(TaskNode.__module__).addFilter(_is_not_about_a_default)


def _is_not_about_a_default(record: logging.LogRecord) -> bool:
    """Kedro-Viz warns of each setting that parameters.yml leaves to its default."""
    return not any(f"parameter `{section}." in record.getMessage() for section in PIPELINES)


def _fill_default_settings(config: EnvironmentConfig) -> None:
    """Show the default of each setting that a node reads and that `config` omits."""
    with suppress(InputError):  # A run reports invalid parameters.
        settings = Parameters.parse(select_builtin_parameters(config["parameters"]), "Parameters")
        nodes, defaults = data_access_manager.nodes.as_list(), {}
        for node in (node for node in nodes if isinstance(node, ParametersNode)):
            name = node.parameter_name
            if name.partition(".")[0] in PIPELINES and node.parameter_value is None:
                defaults[name] = convert_to_json(settings.get_setting(name))
                node.kedro_obj = MemoryDataset(defaults[name])
        for task in (node for node in nodes if isinstance(node, TaskNode)):
            task.parameters |= {name: defaults[name] for name in task.parameters.keys() & defaults}


def _add_routes(app: FastAPI, open_store: Callable[[], LineageStore]) -> None:
    router = APIRouter()

    @router.get("/api/run-status")
    def get_run_status() -> Any:
        if not (run := next(open_store().iter_runs(), None)):
            return {"nodes": {}, "datasets": {}, "pipeline": {}}
        nodes = data_access_manager.nodes.as_list()
        node_ids = {node.full_name: node.id for node in nodes if isinstance(node, TaskNode)}
        return build_run_status(run, node_ids)

    @router.get("/api/version")
    def get_version() -> Any:
        return get_static_version_response()  # Kedro-Viz would ask PyPI on each page load.

    @router.get(f"/{REPORT_FILE}")
    def get_report() -> HTMLResponse:
        store = open_store()
        try:
            if not (latest := store.find_latest(REPORT_DATASET)):
                raise InputError("No run has written a report.")
            html = store.get_versions(REPORT_DATASET).read(latest[0]).decode()
        except InputError as error:
            raise HTTPException(404, str(error)) from None
        if notice := _describe_staleness(store):
            head, tag, body = html.rpartition("<body>")
            html = f'{head}{tag}<p style="{_NOTICE_STYLE}">{escape(notice)}</p>{body}'
        return HTMLResponse(html)

    app.router.routes[:0] = router.routes  # The first match wins.


def _add_middleware(app: FastAPI, open_store: Callable[[], LineageStore]) -> None:
    @app.middleware("http")
    async def amend_response(request: Request, call_next: Handler) -> Any:
        path = request.url.path
        node = data_access_manager.nodes.get_node_by_id(path.removeprefix("/api/nodes/"))
        if isinstance(node, DataNode) and isinstance(node.kedro_obj, AtomicDataset):
            node.kedro_obj.pinned_version = None  # A run may have saved a newer one.
        response = await call_next(request)
        is_page = path in ("/", "/workflow")
        if response.status_code != 200 or not (is_page or isinstance(node, DataNode)):
            return response
        body = b"".join([chunk async for chunk in response.body_iterator]).decode()
        store = open_store()
        if is_page:
            has_report = bool(store.get_versions(REPORT_DATASET).list_complete())
            return HTMLResponse(customise_page(body, next(store.iter_runs(), None), has_report))
        return _amend_dataset(store, node.name, json.loads(body))


def _amend_dataset(store: LineageStore, name: str, fields: dict[str, Any]) -> Response:
    fields["stats"] = compute_statistics(store).get(name)
    if name == REPORT_DATASET and fields.get("preview"):
        # Kedro-Viz would parse an underscore as Markdown.
        notice = _describe_staleness(store).replace("_", "＿")
        paragraphs = [notice and f"**{notice}**", REPORT_LINK, fields["preview"]]
        fields["preview"] = "\n\n".join(filter(None, paragraphs))
    return JSONResponse(fields)


def _describe_staleness(store: LineageStore) -> str:
    """Return a notice if an ancestor of the latest report in `store` has a newer version."""
    with suppress(InputError):
        if latest := store.find_latest(REPORT_DATASET):
            changed = {
                name
                for lineage in store.trace_ancestry([(REPORT_DATASET, latest[0])]).values()
                for name, fingerprint in lineage.inputs.items()
                if name in lineage.loaded and name in store.datasets
                if fingerprint not in (None, store.read_latest_lineage(name).fingerprint)
            }
            if changed:
                return (
                    f"This report is out of date: a later run changed {', '.join(sorted(changed))}."
                )
    return ""
