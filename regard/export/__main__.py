"""The child process that fills the cache: `python -m regard.export SOURCE DESTINATION`.

Progress goes to standard error, and the cause of a failure to standard output, for the parent.
"""

import logging
import os
import sys
import threading
from pathlib import Path

from filelock import FileLock

from regard.bundle import is_bundle
from regard.errors import RegardError
from regard.export.exporter import export_bundle


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)  # the next export of this model clears away the draft


def main(source: str, destination: Path) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logger = logging.getLogger("regard")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        with FileLock(destination.with_name(f".{destination.name}.filling")):
            if not is_bundle(destination):  # another process may have been quicker
                logger.info(export_bundle(source, destination).describe())
    except (RegardError, OSError) as error:
        print(error)
        sys.exit(1)
    except KeyboardInterrupt:  # a terminal sends it to the parent too
        sys.exit(130)


main(sys.argv[1], Path(sys.argv[2]))
