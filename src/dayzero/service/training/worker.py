"""The refit subprocess. Its task comes on stdin, since a URL in its arguments shows a password."""

import json
import logging
import os
import shutil
import sys
import threading
from pathlib import Path

from dayzero.errors import InputError
from dayzero.service.store.database import REQUEST_TIMEOUTS
from dayzero.service.store.errors import STORE_UNAVAILABLE_STATUS, StoreUnavailableError
from dayzero.service.store.store import Store
from dayzero.service.training.fitting import refit_snapshot
from dayzero.service.training.snapshot import Snapshot


def main() -> None:
    task = json.loads(sys.stdin.readline())
    input_path, output_path = Path(task["input_path"]), Path(task["output_path"])
    threading.Thread(target=_exit_with_parent, args=[output_path.parent], daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)
    logging.disable(logging.WARNING)
    try:
        current = Snapshot.read(input_path, task["scorer"])
        input_path.unlink()  # It may hold a user who has been erased.
        snapshot, detail = refit_snapshot(Store(task["store"], timeouts=REQUEST_TIMEOUTS), current)
        snapshot.precompute_lists().write(output_path)
    except StoreUnavailableError as error:
        print(error, file=sys.stderr)
        sys.exit(STORE_UNAVAILABLE_STATUS)
    except InputError as error:
        sys.exit(str(error))
    print(json.dumps(detail))


def _exit_with_parent(working_directory: Path) -> None:
    os.read(sys.stdin.fileno(), 1)  # The pipe closes when the service ends, even by SIGKILL.
    shutil.rmtree(working_directory, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main()
