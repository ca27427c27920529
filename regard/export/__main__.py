"""The child process that fills the cache: `python -m regard.export SOURCE DESTINATION`.

Progress goes to standard error, and the cause of a failure to standard output, for the parent.
"""

import logging
import sys

from regard.errors import RegardError
from regard.export.exporter import export_bundle, logger

logger.addHandler(logging.StreamHandler())
logger.setLevel(logging.INFO)
try:
    logger.info(export_bundle(*sys.argv[1:3]).manifest.describe())
except (RegardError, OSError) as error:
    print(error)
    sys.exit(1)
