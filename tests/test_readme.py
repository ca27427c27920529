"""The README's example calls, as they are written there, on tiny models of the same names."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from PIL import Image

from benchmarks.load import serving

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


def lines(start):
    return [line for each in blocks("sh") for line in each.splitlines() if line.startswith(start)]


@pytest.fixture
def home(bundles, checkpoints, photo, tmp_path):
    """A folder with the files that the examples name. A bundle there hides a default's name."""
    for name in ("vit", "swin", "t5"):
        (tmp_path / name).symlink_to(bundles / name)
    (tmp_path / "my-fine-tune").symlink_to(checkpoints / "vit")
    (tmp_path / "letter.txt").write_text("good morning to you\n")
    (tmp_path / "photos" / "0").mkdir(parents=True)
    for name in ("cat.jpg", "photos/0/a.jpg"):
        (tmp_path / name).write_bytes(photo(format="JPEG"))
    return tmp_path


def run(line, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    words = shlex.split(line, comments=True)
    return subprocess.check_output(words, cwd=folder, env=os.environ | {"PATH": path}, text=True)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_curl_calls(server, home):
    classes, translation, _, alignment = (
        run(line.replace("localhost:8000", server.url), home) for line in lines("curl ")
    )
    assert len(json.loads(classes)) == 3
    assert "translatedText" in json.loads(translation)
    assert Image.open(home / "map.png").size == (60, 40)
    assert json.loads(alignment)["sentences"][0]["source"][0]["text"] == "Good"


def test_the_commands(command, home, photo):
    *others, serve = lines("regard ")
    classified, translated, exported, measured = (run(line, home) for line in others)
    assert classified.count("%") == 5
    assert translated.endswith("\n")
    assert "int8 passed" in exported
    assert re.search(r"^int8 +[\d.]+%", measured, re.MULTILINE)
    with serving([*command, *shlex.split(serve, comments=True)[1:]], cwd=home) as mine:
        assert len(httpx.post(f"{mine.url}/classify?model=mine", content=photo()).json()) == 5


def test_the_python(home, translator):
    [code] = blocks("python")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=home, text=True)
    assert printed == translator.translate("Good morning.", "de") + "\n"


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
                assert anchor in slugs, (page.name, path, anchor)
