"""The parts of the OpenAPI description that FastAPI cannot infer from the routes."""

from typing import Any

from fastapi import FastAPI

from dayzero.service.http.auth import PUBLIC_PATHS
from dayzero.service.http.examples import REQUEST_EXAMPLES
from dayzero.service.http.schemas.errors import ErrorResponse

BODY_ERRORS = (400, 413, 415, 422)  # of every route that takes a body
_ERRORS = {
    400: "The body cannot be parsed.",
    401: "The key is missing or wrong.",
    403: "The service has no key, and the request is not from loopback's own origin.",
    404: "There is no such resource.",
    409: "The request conflicts with a running experiment.",
    413: "The body is too large.",
    415: "The body is not sent as application/json.",
    422: "A value is invalid, or names something that the catalogue lacks. Nothing was stored.",
    503: "The store is locked, unreachable or being reloaded. Send the request again.",
}


def describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the `responses` of a route that can fail with `statuses`."""
    return {status: {"model": ErrorResponse, "description": _ERRORS[status]} for status in statuses}


def extend_description(app: FastAPI, is_required: bool) -> None:
    """Add the examples to `app`, and its bearer key, which is optional unless `is_required`."""
    build_description = app.openapi

    def describe_api() -> dict[str, Any]:
        description = build_description()
        scheme = {"type": "http", "scheme": "bearer", "description": "DAYZERO_API_KEY"}
        description["components"]["securitySchemes"] = {"key": scheme}
        description["security"] = [{"key": []}] if is_required else [{"key": []}, {}]
        for path in PUBLIC_PATHS & description["paths"].keys():
            description["paths"][path]["get"]["security"] = []
        for (method, path), examples in REQUEST_EXAMPLES.items():
            content = description["paths"][path][method]["requestBody"]["content"]
            content["application/json"]["examples"] = {
                title: {"value": body} for title, body in examples.items()
            }
        return description

    app.openapi = describe_api  # type: ignore[method-assign]
