"""The service's pages. They hold no data, which their scripts request with the key."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader

PAGE_TEMPLATES = {"/": "index.jinja", "/dashboard": "dashboard.jinja", "/docs": "docs.jinja"}
_STATIC_DIRECTORY = Path(__file__).parent / "static"
_HEADERS = {
    # Only images may come from elsewhere, since a catalogue names its pictures by their URLs.
    "Content-Security-Policy": "default-src 'self'; img-src data: http: https:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def add_routes(app: FastAPI) -> None:
    """Add the pages and their static files to `app`."""
    templates = Environment(loader=PackageLoader("dayzero.service.http"), autoescape=True)

    def create_endpoint(name: str) -> Callable[[], HTMLResponse]:
        return lambda: HTMLResponse(templates.get_template(name).render(), headers=_HEADERS)

    for path, name in PAGE_TEMPLATES.items():
        app.add_api_route(path, create_endpoint(name), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
