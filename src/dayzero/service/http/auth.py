"""What every request must pass before it reaches an endpoint.

With a key, that is the key. Without one the service listens on loopback, where the danger is a page
of another site in the user's own browser. Such a page shows in the Origin and Sec-Fetch-Site
headers or, if it has pointed its own name at 127.0.0.1, in Host.
"""

import hmac
import ipaddress
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dayzero.service.http.pages import PAGE_TEMPLATES
from dayzero.service.http.schemas.fields import MAX_BODY_BYTES

PUBLIC_PATHS = {*PAGE_TEMPLATES, "/health", "/ready", "/openapi.json"}  # They expose no data.
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."


def is_loopback(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address."""
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


class AuthMiddleware:
    """Passes a request to `app` if it has `api_key` or, with none, comes from loopback."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self.app, self.api_key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = dict(Headers(scope=scope))
        if rejection := self._check_caller(scope, headers) or _check_body(headers):
            status, cause = rejection
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse({"detail": cause}, status, challenge)(scope, receive, send)
        size = 0

        async def receive_with_limit() -> Message:
            nonlocal size
            size += len((message := await receive()).get("body", b""))
            if size > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "no-store"
            await send(message)

        # No browser or proxy may keep a user's data or the owner's figures.
        is_private = scope["method"] == "GET" and not _is_public(scope["path"])
        return await self.app(scope, receive_with_limit, send_uncached if is_private else send)

    def _check_caller(self, scope: Scope, headers: dict[str, str]) -> tuple[int, str] | None:
        is_public = _is_public(scope["path"])
        if self.api_key:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_valid = hmac.compare_digest(token.encode("latin-1"), self.api_key.encode())
            if is_public or (is_valid and scheme.lower() == "bearer"):
                return None
            return 401, "This service needs its key, as Authorization: Bearer KEY."
        host = headers.get("host", "")
        if not _is_loopback_header(host):
            return 403, "Without a key, this service answers only as localhost or 127.0.0.1."
        is_foreign = headers.get("origin", f"http://{host}") != f"http://{host}"
        is_foreign |= headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_public
        return (403, "Without a key, other sites' pages are not answered.") if is_foreign else None


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith("/static/")


@lru_cache(maxsize=16)
def _is_loopback_header(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False


def _check_body(headers: dict[str, str]) -> tuple[int, str] | None:
    size = int(headers.get("content-length", 0))
    if size > MAX_BODY_BYTES:
        return 413, _TOO_LARGE
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if (size or "transfer-encoding" in headers) and media_type != "application/json":
        return 415, "Send the body as JSON, with Content-Type: application/json."
    return None
