import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


# Free values seldom name a model or a language, so they alone would not reach one.
@pytest.mark.parametrize(
    ("paths", "parameters"),
    [
        (".", ""),
        ("^/(translate|attention/text|v2/models/.name./infer)", 'target = "de"\nname = "t5"'),
    ],
    ids=["free", "aimed at a model"],
)
def test_generated_requests_get_the_answers_that_the_schema_promises(
    server, tmp_path, paths, parameters
):
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{parameters}\n")
    arguments = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
    ]
    arguments += ["--seed", "0", "--max-examples", "25", "--checks", CHECKS]
    arguments += ["--include-path-regex", paths, "--phases", "examples,coverage,fuzzing"]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout
    assert "passed" in run.stdout
