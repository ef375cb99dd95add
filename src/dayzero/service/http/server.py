"""Running the service until it is told to stop."""

import gc
import logging
import os
import signal
import socket
from contextlib import ExitStack

import uvicorn

from dayzero.errors import InputError
from dayzero.recommending.advice import list_advice
from dayzero.runtime.threads import limit_blas_threads
from dayzero.service.http.app import create_app
from dayzero.service.http.auth import is_loopback
from dayzero.service.http.protocol import ReceiveTimeoutProtocol
from dayzero.service.replica import Replica
from dayzero.service.store.database import REQUEST_TIMEOUTS
from dayzero.service.store.store import Store
from dayzero.service.training.startup import StartupConfig, prepare_snapshot

logger = logging.getLogger(__name__)

API_KEY_VARIABLE = "DAYZERO_API_KEY"
_GRACE_SECONDS = 30  # for the requests that are under way at a shutdown
# Above a load balancer's usual 60, so that it never reuses a connection that is being closed.
_KEEP_ALIVE_SECONDS = 75


def bind_socket(host: str, port: int) -> socket.socket:
    """Bind `host` and `port` before the fit, which may be long. Listening starts after it."""
    if not (os.environ.get(API_KEY_VARIABLE) or is_loopback(host)):
        raise InputError(
            f"On {host} anyone could read and change users' histories. Set {API_KEY_VARIABLE} to a "
            "secret key, which callers then send as Authorization: Bearer KEY."
        )
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"Port {port} on {host} cannot be used: {error.strerror}.") from None
    return listener


def serve(listener: socket.socket, store: Store, startup: StartupConfig, auto_refit: bool) -> None:
    """Serve until SIGTERM or SIGINT.

    Args:
        listener: The result of `bind_socket`.
        store: The store, which is closed afterwards.
        startup: The files to import, and the model to start from.
        auto_refit: Refit as the data grows, and not only on POST /refit.
    """
    with listener, ExitStack() as stack:
        stack.callback(store.close)
        snapshot, snapshot_cache = prepare_snapshot(store, startup)
        replica = Replica(store, snapshot, snapshot_cache)
        stack.callback(lambda: replica.state.store.close())  # A reload opens another.
        store.timeouts = REQUEST_TIMEOUTS
        message = "The model is %s, %s. The store is %s."
        logger.info(message, snapshot.scorer_name, snapshot.label, store.display_name)
        for advice in list_advice(snapshot.data, snapshot.fitted.scorer):
            logger.warning("%s", advice)
        del snapshot, startup  # A refit must be able to free them.
        config = uvicorn.Config(
            create_app(replica, os.environ.get(API_KEY_VARIABLE), auto_refit),
            http=ReceiveTimeoutProtocol,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises a signal again once it has shut down, which would end with a failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        logging.getLogger("dayzero").setLevel(logging.ERROR)  # A caller's mistake is told to them.
        logging.getLogger("dayzero.service").setLevel(logging.INFO)
        gc.collect()
        gc.freeze()  # A sweep of all that was imported would hold up a request by 100 ms.
        gc.set_threshold(10_000)
        listener.listen(config.backlog)
        host, port = listener.getsockname()[:2]
        logger.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        with limit_blas_threads():  # A query's products are too small to gain from threads.
            server.run([listener])
    logger.info("Stopped.")
