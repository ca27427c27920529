import os
import shutil
import signal
import threading

import httpx
import pytest

from benchmarks.load import serving
from benchmarks.reloading import replace_under_load
from regard import catalog
from regard.bundle import Bundle
from regard.export import export_bundle
from regard.manifest import MANIFEST_FILE
from regard.runtime.translation.codec import Vocabulary

TEXT = {"q": "Rain.", "source": "en", "target": "de"}


@pytest.fixture
def put(bundles, tmp_path):
    """Puts a copy of a bundle into the served folder, in place of any that had the name."""

    def copy(bundle, name):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        return Bundle.open(shutil.copytree(bundles / bundle, tmp_path / name)).version

    return copy


@pytest.fixture(scope="module")
def french(checkpoints, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other") / "french"
    return export_bundle(checkpoints / "t5", folder, precisions=[], pair="fr:de:").folder


def versions(client):
    return {each["name"]: each["version"] for each in client.get("/models").json()}


def answering(client, path, **request):
    response = client.post(path, **request)
    return response.headers["Regard-Model"].partition("@")[0] if response.is_success else response


def test_a_folders_models_are_replaced_added_and_removed(nearby, put, tmp_path, metric, photo):
    put("vit", "pets"), put("vit", "plants")
    same = put("t5", "texts")
    server = nearby(tmp_path)
    untouched = server.service.registry.named("texts")
    expected = {"pets": put("swin", "pets"), "texts": same, "cars": put("vit", "cars")}
    shutil.rmtree(tmp_path / "plants")
    server.reload()
    assert versions(server.client) == expected
    assert server.service.registry.named("texts") is untouched
    assert server.client.post("/classify?model=cars", content=photo()).is_success
    assert server.client.post("/classify?model=plants", content=photo()).status_code == 404
    assert metric(server.client, "regard_reloads_total", result="loaded") == 2
    assert metric(server.client, "regard_reloads_total", result="removed", model="plants") == 1


def test_accepted_work_ends_on_the_old_model_which_is_then_freed(
    nearby, put, french, tmp_path, decoder_may_step, background, eventually
):
    old = put("t5", "mine")
    server = nearby(tmp_path)
    accepted = background(server.client.post, "/translate", json=TEXT)
    eventually(lambda: server.depth("mine"))
    threads = {each for each in threading.enumerate() if each.name.startswith("mine")}
    new = put(french, "mine")
    server.reload()
    assert (versions(server.client), server.depth("mine")) == ({"mine": new}, 1)
    assert all(each.is_alive() for each in threads)
    decoder_may_step.set()
    response = accepted.result()
    assert (response.status_code, response.headers["Regard-Model"]) == (200, f"mine@{old}")
    eventually(lambda: not any(each.is_alive() for each in threads))


@pytest.mark.parametrize("file", [MANIFEST_FILE, "int8/weights.bin", "golden.npz"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 9)])
def test_a_damaged_bundle_is_logged_and_counted_and_the_old_one_serves(
    nearby, put, tmp_path, metric, photo, caplog, file, damage
):
    served = {"pets": put("vit", "pets"), "plants": put("vit", "plants")}
    server = nearby(tmp_path)
    put("swin", "pets")
    damage(tmp_path / "pets" / file)
    server.reload()
    assert versions(server.client) == served
    assert server.client.post("/attention/image?model=pets", content=photo()).is_success
    assert server.client.get("/readyz").is_success
    assert metric(server.client, "regard_reloads_total", model="pets", result="failed") == 1
    assert f"pets was not reloaded: {tmp_path / 'pets' / file}" in caplog.text


def test_a_model_that_a_registry_cannot_load_is_stopped_again(
    nearby, put, french, tmp_path, monkeypatch
):
    served = {"mine": put("t5", "mine")}
    server = nearby(tmp_path)
    put(french, "other")
    monkeypatch.setattr(Vocabulary, "of", lambda *_: 1 / 0)
    server.reload()
    assert versions(server.client) == served
    assert not [each for each in threading.enumerate() if each.name == "other"]


@pytest.mark.parametrize("remove", ["models", "models/pets"], ids=["missing", "empty"])
def test_a_missing_or_empty_folder_changes_nothing(nearby, put, tmp_path, caplog, remove):
    served = {"pets": put("vit", "models/pets")}
    server = nearby(tmp_path / "models")
    shutil.rmtree(tmp_path / remove)
    server.reload()
    assert versions(server.client) == served
    assert "models was not reloaded" in caplog.text


def test_a_folder_with_nothing_but_a_damaged_bundle_keeps_its_models(nearby, put, tmp_path):
    served = {"pets": put("vit", "pets")}
    server = nearby(tmp_path)
    (tmp_path / "pets").rename(tmp_path / "cars")
    (tmp_path / "cars/golden.npz").unlink()
    server.reload()
    assert versions(server.client) == served


def test_a_new_model_takes_no_name_from_another(nearby, put, tmp_path, caplog):
    served = {"texts": put("t5", "models/texts"), "pets": put("vit", "pets")}
    server = nearby(tmp_path / "models", tmp_path / "pets")
    put("swin", "models/pets")
    server.reload()
    assert versions(server.client) == served
    assert "Two models are called pets" in caplog.text


def test_a_request_that_names_no_model_never_goes_to_another(nearby, put, tmp_path, photo):
    put("t5", "first/texts"), put("vit", "second/pets")
    server = nearby(tmp_path / "first", tmp_path / "second")

    def unnamed():
        server.reload()
        return answering(server.client, "/classify", content=photo())

    put("swin", "first/apes"), put("swin", "second/bees")
    assert unnamed() == "pets"
    shutil.rmtree(tmp_path / "second/pets")
    refusal = unnamed()
    assert (refusal.status_code, "pets has been removed" in refusal.text) == (404, True)
    put("swin", "second/pets")
    assert unnamed() == "pets"


def test_a_new_version_takes_no_language_pair_from_another_model(nearby, put, french, tmp_path):
    put(french, "first"), put("t5", "second")
    server = nearby(tmp_path / "first", tmp_path / "second")
    put("t5", "first")
    server.reload()
    assert answering(server.client, "/translate", json=TEXT) == "second"
    assert answering(server.client, "/translate?model=first", json=TEXT) == "first"


@pytest.mark.parametrize("served", ["", "pets"], ids=["among others", "alone"])
def test_the_highest_number_is_served_and_removing_it_rolls_back(nearby, put, tmp_path, served):
    nine = put("vit", "pets/9")
    (tmp_path / "pets/config.pbtxt").touch()
    server = nearby(tmp_path / served)
    assert versions(server.client) == {"pets": nine}
    ten = put("swin", "pets/10")
    (tmp_path / "pets/11").mkdir()  # a copy that has only begun
    put("vit", "pets/12.partial")
    server.reload()
    assert versions(server.client) == {"pets": ten}
    shutil.rmtree(tmp_path / "pets/10")
    server.reload()
    assert versions(server.client) == {"pets": nine}


def test_numbered_bundles_can_still_be_served_side_by_side(put, tmp_path):
    put("vit", "1"), put("swin", "2")
    entries = catalog.resolve([str(tmp_path / "1"), str(tmp_path / "2")])
    assert [each.name for each in entries] == ["1", "2"]


def test_a_reload_mends_a_model_whose_weights_were_overwritten(nearby, put, bundles, tmp_path):
    put("vit", "pets")
    server = nearby(tmp_path)
    shutil.copyfile(bundles / "swin/int8/weights.bin", tmp_path / "pets/int8/weights.bin")
    assert server.client.get("/healthz").status_code == 503
    put("vit", "pets")
    server.reload()
    assert server.client.get("/healthz").is_success


def test_a_watched_bundle_may_be_copied_over_in_place(
    nearby, put, bundles, tmp_path, photo, eventually
):
    put("vit", "pets")
    client = nearby(tmp_path, watch=True).client
    shutil.copytree(bundles / "swin", tmp_path / "pets", dirs_exist_ok=True)
    new = f"pets@{Bundle.open(bundles / 'swin').version}"

    def is_new():
        response = client.post("/attention/image", content=photo()).raise_for_status()
        return response.headers["Regard-Model"] == new

    eventually(is_new)


def test_sighup_follows_a_link_that_has_been_turned(put, tmp_path, command, eventually):
    put("vit", "old")
    new, link = put("swin", "new"), tmp_path / "current"
    link.symlink_to("old")
    with (
        serving([*command, "serve", f"pets={link}"]) as server,
        httpx.Client(base_url=server.url) as client,
    ):
        link.unlink()
        link.symlink_to("new")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: versions(client) == {"pets": new})


@pytest.mark.parametrize("workers", [1, 2])
def test_no_request_fails_while_a_model_is_replaced_20_times(bundles, photo, workers):
    requests = [("/classify", {"content": photo(n)}) for n in range(3)]
    requests.append(("/classify", {"content": photo(size=(1200, 1000))}))
    outcome = replace_under_load([bundles / "vit", bundles / "swin"], requests, workers, times=20)
    assert (outcome.failed, outcome.mismatched) == (0, 0)
    assert outcome.answered > 100
