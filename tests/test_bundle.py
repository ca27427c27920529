import json
import shutil

import pytest

from regard import bundle as bundle_module
from regard.bundle import Bundle
from regard.errors import BundleError
from regard.manifest import MANIFEST_FILE, Classification, Manifest


def test_a_new_field_with_a_default_changes_no_version(bundles, monkeypatch):
    class LaterSpec(Classification):
        temperature: float = 1.0

    class LaterManifest(Manifest):
        spec: LaterSpec

    before = Bundle.open(bundles / "vit").version
    monkeypatch.setattr(bundle_module, "Manifest", LaterManifest)
    later = Bundle.open(bundles / "vit")
    assert (later.manifest.spec.temperature, later.version) == (1.0, before)


@pytest.fixture
def edited(bundles, tmp_path):
    def open_after(change):
        path = shutil.copytree(bundles / "vit", tmp_path / "vit") / MANIFEST_FILE
        change(manifest := json.loads(path.read_text()))
        path.write_text(json.dumps(manifest))
        return Bundle.open(path.parent)

    return open_after


def test_other_labels_make_another_version(bundles, edited):
    relabelled = edited(lambda manifest: manifest["spec"]["labels"].reverse())
    assert relabelled.version != Bundle.open(bundles / "vit").version


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"graph_interface": 99}, "graph interface 99.*upgrade regard"),
        ({"format_version": 3}, "format 3.*export it again"),
    ],
)
def test_what_this_regard_cannot_run_is_refused(edited, fields, message):
    with pytest.raises(BundleError, match=message):
        edited(lambda manifest: manifest.update(fields))
