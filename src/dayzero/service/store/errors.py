"""Failures of the store. The service responds with 503 or 409, and commands print them."""

from dayzero.errors import InputError

STORE_UNAVAILABLE_STATUS = 75  # a subprocess's exit status: EX_TEMPFAIL of sysexits.h


class StoreUnavailableError(InputError):
    """The store is locked, unresponsive, missing or damaged."""


class StoreReplacedError(StoreUnavailableError):
    """The store lacks a commit that this process has seen, as after a restore."""


class ConflictError(InputError):
    """The change would invalidate a running experiment."""
