"""Erasing a user, and keeping them out of later imports, resent batches and restored backups.

The store keeps a salted digest of the user's id and of each of their event ids, and the time.
"""

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from dayzero.runtime.files import compute_sha256
from dayzero.service.store.merges import read_source_ids
from dayzero.service.store.personal_data import delete_users, read_user_ids
from dayzero.service.store.tables import erased_event_ids, erased_users, state
from dayzero.service.store.transaction import WriteTransaction, select_matching


class Erasure(NamedTuple):
    digest: str
    salt: str  # the name of the store that erased the user
    erased_at: float


class ErasureLog(NamedTuple):
    users: list[Erasure]
    event_id_digests: set[str]


def hash_id(salt: str, text: str) -> str:
    """Return the digest that the store named `salt` keeps of the erased id `text`."""
    return compute_sha256((salt, text))


def erase_user(transaction: WriteTransaction, user_id: str) -> ErasureLog:
    """Delete all that `transaction` sees of `user_id`, and of the ids that were merged into it.

    The erasure is recorded even if there is nothing to delete.
    """
    connection, now = transaction.connection, time.time()
    salt = connection.execute(sa.select(state.c.name)).scalar_one()
    user_ids = [user_id, *read_source_ids(connection, user_id)]
    deletion = delete_users(transaction, [user_id])
    log = ErasureLog(
        [Erasure(hash_id(salt, text), salt, now) for text in user_ids],
        {hash_id(salt, event_id) for event_id in deletion.event_ids},
    )
    _record(transaction, log, deletion.affects_replicas)
    return log


def _record(transaction: WriteTransaction, log: ErasureLog, affects_replicas: bool) -> None:
    digests = [erasure.digest for erasure in log.users]
    query = sa.select(erased_users.c.digest, erased_users.c.number)
    known = select_matching(transaction.connection, query, erased_users.c.digest, digests)
    numbers = {row.digest: row.number for row in known}
    if affects_replicas:
        numbers = dict.fromkeys(digests, transaction.increment("last_erasure"))
    transaction.delete_matching(erased_users.c.digest, digests)
    rows = [(*erasure, numbers.get(erasure.digest, 0)) for erasure in log.users]
    transaction.insert_rows(erased_users, (*Erasure._fields, "number"), rows)
    transaction.delete_matching(erased_event_ids.c.digest, log.event_id_digests)
    transaction.insert_rows(erased_event_ids, ["digest"], [(x,) for x in log.event_id_digests])
    salts = {*transaction.read_setup().get("erasure_salts", []), *(x.salt for x in log.users)}
    transaction.update_setup(erasure_salts=sorted(salts))  # A write then needs no table scan.


def read_erasures(connection: sa.Connection, after: int | None = None) -> list[Erasure]:
    """Return the erasures at `connection`: all, or those whose number is above `after`."""
    query = sa.select(*(erased_users.c[name] for name in Erasure._fields))
    query = query if after is None else query.where(erased_users.c.number > after)
    return [Erasure(*row) for row in connection.execute(query)]


def read_erasure_log(connection: sa.Connection) -> ErasureLog:
    """Return every erasure at `connection`, for `replay_erasures`."""
    event_id_digests = set(connection.scalars(sa.select(erased_event_ids.c.digest)))
    return ErasureLog(read_erasures(connection), event_id_digests)


def replay_erasures(transaction: WriteTransaction, log: ErasureLog) -> int:
    """Apply the missing erasures of `log` in `transaction`, and count the users removed."""
    connection = transaction.connection
    known_times = {erasure.digest: erasure.erased_at for erasure in read_erasures(connection)}
    missing = {
        erasure.digest: erasure
        for erasure in sorted(log.users, key=lambda erasure: erasure.erased_at)
        if erasure.erased_at > known_times.get(erasure.digest, -1)
    }
    if not missing:
        return 0
    erased_ids = filter_erased(missing.values(), read_user_ids(connection))
    delete_users(transaction, erased_ids)
    _record(transaction, log._replace(users=list(missing.values())), bool(erased_ids))
    return len(erased_ids)


def filter_erased(erasures: Collection[Erasure], user_ids: Iterable[str]) -> set[str]:
    """Return those of `user_ids` that one of `erasures` names."""
    if not erasures:
        return set()
    digests, salts = {x.digest for x in erasures}, {x.salt for x in erasures}
    return {text for text in user_ids for salt in salts if hash_id(salt, text) in digests}


def find_erasure_times(transaction: WriteTransaction, user_ids: Iterable[str]) -> dict[str, float]:
    """Return the time of the latest erasure of each of `user_ids`, as `transaction` sees it."""
    ids_by_digest = _hash_with_every_salt(transaction, user_ids)
    query = sa.select(erased_users.c.digest, erased_users.c.erased_at)
    rows = select_matching(transaction.connection, query, erased_users.c.digest, ids_by_digest)
    return {ids_by_digest[row[0]]: row[1] for row in sorted(rows, key=lambda row: row[1])}


def find_erased_event_ids(transaction: WriteTransaction, event_ids: Collection[str]) -> set[str]:
    """Return the `event_ids` that belonged to an erased user, as `transaction` sees it."""
    ids_by_digest = _hash_with_every_salt(transaction, event_ids) if event_ids else {}
    column = erased_event_ids.c.digest
    rows = select_matching(transaction.connection, sa.select(column), column, ids_by_digest)
    return {ids_by_digest[row[0]] for row in rows}


def _hash_with_every_salt(transaction: WriteTransaction, ids: Iterable[str]) -> dict[str, str]:
    salts = transaction.read_setup().get("erasure_salts", [])
    return {hash_id(salt, text): text for text in ids for salt in salts}
