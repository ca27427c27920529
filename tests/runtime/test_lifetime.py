"""A loaded model needs its folder no more, and a closed one holds nothing."""

import os
import shutil
import subprocess
import sys
import threading

import psutil
import pytest

from regard import load_classifier, load_translator
from regard.errors import NotReadyError, OverwrittenError
from regard.export import export_bundle

PAGE = "You <b>read</b> the book."


@pytest.fixture
def own_copy(bundles, tmp_path):
    return lambda name: shutil.copytree(bundles / name, tmp_path / name)


def all_answers(translator):
    return (
        translator.translate(PAGE, "de", format="html"),
        translator.translate(PAGE, "de", beam_size=3),
        translator.attention(PAGE, "de"),
    )


def test_a_new_export_over_the_folder_changes_nothing(own_copy, checkpoints, classifier, photo):
    with load_classifier(folder := own_copy("vit")) as loaded:
        export_bundle(checkpoints / "swin", folder, precisions=["int8"], force=True)
        assert loaded.attention(photo()) == classifier.attention(photo())
        assert loaded.classify(photo()) == classifier.classify(photo())


def test_deleting_the_folder_changes_nothing(own_copy, translator):
    with load_translator(folder := own_copy("t5")) as loaded:
        shutil.rmtree(folder)
        assert all_answers(loaded) == all_answers(translator)


def test_graphs_that_are_overwritten_in_place_are_not_read_again(own_copy, translator):
    with load_translator(folder := own_copy("t5")) as loaded:
        for path in [*folder.glob("*/*.onnx"), *folder.glob("*.*")]:
            path.write_bytes(b"something else")
        (folder / "int8/weights.bin").touch()
        assert all_answers(loaded) == all_answers(translator)


@pytest.mark.parametrize(
    "change", [lambda data: data[::-1], lambda _: b""], ids=["same size", "cut"]
)
def test_weights_that_are_overwritten_in_place_are_never_used(own_copy, photo, change):
    with load_classifier(folder := own_copy("vit")) as loaded:
        before = (weights := folder / "int8/weights.bin").stat()
        weights.write_bytes(change(weights.read_bytes()))
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` may
        for call in (loaded.classify, loaded.attention):
            with pytest.raises(OverwrittenError, match="overwritten in place"):
                call(photo())


def test_close_frees_threads_and_files(own_copy, photo, tmp_path):
    def held():
        process = psutil.Process()
        files = [*process.open_files(), *process.memory_maps()]
        threads = {x for x in threading.enumerate() if x.name != "regard-calls"}
        return threads, [each.path for each in files if each.path.startswith(str(tmp_path))]

    before, _ = held()
    with load_classifier(own_copy("vit")) as pictures, load_translator(own_copy("t5")) as texts:
        pictures.attention(photo(size=(2000, 1000)))
        all_answers(texts)
        texts.translate(PAGE * 50, "de")
        assert held()[1]
    threads, files = held()
    assert (threads - before, files) == (set(), [])
    with pytest.raises(NotReadyError, match="closed"):
        pictures.classify(photo())
    with pytest.raises(NotReadyError, match="closed"):
        texts.translate(PAGE, "de")


FORKING = """
import os, sys, numpy, regard
large = numpy.zeros((1500, 1500), "uint8")
inherited = regard.load_classifier(sys.argv[1])
expected = inherited.classify(large)
if os.fork():
    assert os.wait()[1] == 0
    assert inherited.classify(large) == expected
else:
    try:
        inherited.classify(large)
    except regard.RegardError as error:
        print(error)
    inherited.close()
    assert regard.load_classifier(sys.argv[1]).classify(large) == expected
    print(regard.load_translator(sys.argv[2]).translate("1 + 1", "de"))
"""
LEAVING = """
import sys, threading, time, regard
model = regard.load_translator(sys.argv[1])
text = "Good morning.\\n" * 50_000
threading.Thread(target=model.translate, args=(text, "de"), daemon=True).start()
time.sleep(0.5)
"""


def run_script(script, *arguments):
    command = [sys.executable, "-W", "ignore", "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_after_a_fork_a_new_model_works_and_an_inherited_one_says_why_not(bundles):
    ended = run_script(FORKING, bundles / "vit", bundles / "t5")
    assert (ended.returncode, ended.stderr) == (0, "")
    refusal, answer = ended.stdout.splitlines()
    assert ("load it after the fork" in refusal, answer) == (True, "1 + 1")


def test_a_program_may_exit_with_work_under_way(bundles):
    assert run_script(LEAVING, bundles / "t5").returncode == 0
