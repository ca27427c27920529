import contextlib
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def run():
    """Runs a command in the repository's root, and gives its output."""

    def call(*command, **options):
        ended = subprocess.run(
            list(map(str, command)), cwd=ROOT, capture_output=True, text=True, **options
        )
        assert ended.returncode == 0, ended.stderr[-3000:]
        return ended.stdout.strip()

    return call


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a program that runs until the module's tests are over."""
    with contextlib.ExitStack() as stack:

        def launch(*command):
            log = stack.enter_context((tmp_path_factory.mktemp("log") / "log").open("w"))
            process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield launch
