"""A file of news through regard's Python API and through CTranslate2's, in turns."""

import json
import statistics
import subprocess
import time
from pathlib import Path

import regard
from benchmarks import data
from regard.catalog import DEFAULTS

# By number of beams: the lines to translate, and CTranslate2's best batch size.
SETTINGS = {1: (3003, 64), 4: (600, 16)}


def through_regard(translator, lines, beams):
    started = time.perf_counter()
    found = translator.translate_in_detail(lines, "de", "en", beam_size=beams)
    return [each.text for each in found], time.perf_counter() - started


def through_ctranslate2(python, lines, beams, batch):
    command = [python, Path(__file__).resolve().parent / "peers" / "library.py", DEFAULTS["t5"]]
    command += ["--beams", str(beams), "--batch", str(batch)]
    text = json.dumps(lines)
    return json.loads(
        subprocess.check_output(command, input=text, text=True, cwd=python.parents[1])
    )


def compare_on_a_file(options):
    print("\n| Beams | Lines | regard, lines/s | CTranslate2, lines/s | regard's lead | BLEU |")
    print("|---|---|---|---|---|---|")
    with regard.load_translator("t5", device="cpu") as translator:
        for beams, (count, batch) in SETTINGS.items():
            lines, references = (each[-count:] for each in data.news(options.data))
            ours, theirs = [], []
            for _ in range(options.rounds):
                ours.append(through_regard(translator, lines, beams))
                theirs.append(through_ctranslate2(options.peers, lines, beams, batch))
            rates = [count / statistics.median(s for _, s in runs) for runs in (ours, theirs)]
            bleus = [data.bleu(runs[0][0], references) for runs in (ours, theirs)]
            print(
                f"| {beams} | {count} | {rates[0]:.1f} | {rates[1]:.1f} "
                f"| {rates[0] / rates[1]:.2f}x | {bleus[0]:.1f} against {bleus[1]:.1f} |",
                flush=True,
            )
