"""A time limit on receiving a request. uvicorn limits only the wait between two requests."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

RECEIVE_TIMEOUT_SECONDS = 15


class ReceiveTimeoutProtocol(HttpToolsProtocol):
    """Closes a connection whose request is not complete within `RECEIVE_TIMEOUT_SECONDS`."""

    _is_receiving = False
    _receive_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._is_receiving = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_receiving = False
        self._cancel_timer()
        super().on_message_complete()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        # Any byte cancels uvicorn's keep-alive timer, also one that starts no request.
        if self._is_receiving or self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    def _start_timer(self) -> None:
        if self._receive_timer is None:
            self._receive_timer = self.loop.call_later(
                RECEIVE_TIMEOUT_SECONDS, self.transport.close
            )

    def _cancel_timer(self) -> None:
        if self._receive_timer is not None:
            self._receive_timer.cancel()
            self._receive_timer = None
