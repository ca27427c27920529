"""Holds the default models to the fidelity table, against transformers in fp32 on real data.

It exits with 1 if a row fails. With --coarser it also exports int8 with ever fewer weight
levels, to show where the export check's limit lies relative to that table. With --classifier
it holds another ImageNet classifier's default precision to the table.
"""

import argparse
import io
import sys
import tempfile
from unittest import mock

import numpy as np
import torch
import transformers
from PIL import Image

import regard
from benchmarks import data, load, trust
from regard.catalog import DEFAULTS
from regard.export import export_bundle
from regard.export.graphs.int8 import Int8Lowering
from regard.export.translation import recipe as translation
from regard.export.vision import recipe as vision

BEAM_SENTENCES = 300
COARSER_LEVELS = (63, 31)


def report(passed, line):
    print("ok  " if passed else "FAIL", line, flush=True)
    return passed


class Pictures:
    def __init__(self, name, folder):
        self.photos, self.labels = data.labelled_photos(folder)
        model = transformers.AutoModelForImageClassification.from_pretrained(DEFAULTS[name])
        processor = transformers.AutoImageProcessor.from_pretrained(DEFAULTS[name], backend="pil")
        images = [Image.open(io.BytesIO(photo)).convert("RGB") for photo in self.photos]
        pixels = processor(images, return_tensors="pt").pixel_values
        self.expected = torch.cat([model(x).logits for x in pixels.split(8)]).softmax(1).numpy()

    def scores(self, model, precision):
        with regard.load_classifier(model, precision=precision) as classifier:
            answers = classifier.classify_batch(self.photos, top_k=len(classifier.spec.labels))
        return np.array([[p.score for p in sorted(a, key=lambda p: p.index)] for a in answers])

    def exact(self, model):
        error = np.abs(self.scores(model, "fp32") - self.expected).max()
        return error <= 1e-3, f"probabilities within {error:.1e}"

    def reduced(self, model, precision):
        ours, theirs = self.scores(model, precision).argmax(1), self.expected.argmax(1)
        same = data.share_equal(ours, theirs)
        right, their_right = (data.share_equal(top, self.labels) for top in (ours, theirs))
        return (
            same >= 98.5 and abs(right - their_right) <= 0.5,
            f"same top class {same:.2f}%, accuracy {right:.2f}% against {their_right:.2f}%",
        )

    def alone_and_in_a_crowd(self, url, name):
        requests = [{"data": photo} for photo in self.photos[:200]]
        alone, crowd = (
            np.array([[[p["index"], p["score"]] for p in answer] for answer in run.answers])
            for run in (load.send_all(f"{url}/classify?model={name}", requests, n) for n in (1, 32))
        )
        error = np.abs(alone - crowd).max()
        return error <= 1e-3, f"{len(requests)} photos, scores within {error:.1e}"


class OtherPictures(Pictures):
    """Takes a bundle's own fp32, which its export checked against PyTorch, as the reference."""

    def __init__(self, model, folder):
        self.photos, self.labels = data.labelled_photos(folder)
        self.expected = self.scores(model, "fp32")


class Texts:
    def __init__(self, name, folder):
        self.lines, self.references = data.news(folder)
        self._model = transformers.AutoModelForSeq2SeqLM.from_pretrained(DEFAULTS[name])
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULTS[name])
        self.greedy = self._generate(self.lines, 1)
        self.beams = self._generate(self.lines[:BEAM_SENTENCES], 4)

    def _generate(self, lines, beams):
        sentences, done = sorted(set(lines), key=len), {}
        for batch in (sentences[start : start + 32] for start in range(0, len(sentences), 32)):
            texts = [f"translate English to German: {sentence}" for sentence in batch]
            inputs = self._tokenizer(texts, padding=True, return_tensors="pt")
            limits = (3 * inputs.attention_mask.sum(1) + 16).tolist()  # where regard stops a loop
            outputs = self._model.generate(**inputs, num_beams=beams, max_new_tokens=max(limits))
            for sentence, output, limit in zip(batch, outputs, limits, strict=True):
                done[sentence] = self._tokenizer.decode(
                    output[: limit + 1],
                    skip_special_tokens=True,
                    clean_up_tokenization_spaces=False,
                )
        return [done[line] for line in lines]

    @staticmethod
    def _translate(translator, lines, **options):
        found = translator.translate_in_detail(lines, "de", "en", format="raw", **options)
        return [each.text for each in found]

    def exact(self, model):
        with regard.load_translator(model, precision="fp32") as translator:
            greedy = self._translate(translator, self.lines)
            beams = self._translate(translator, self.lines[:BEAM_SENTENCES], beam_size=4)
        return (
            greedy == self.greedy and beams == self.beams,
            f"equal for {data.share_equal(greedy, self.greedy):.2f}% of {len(greedy)} lines, and "
            f"with 4 beams for {data.share_equal(beams, self.beams):.2f}% of {len(beams)}",
        )

    def reduced(self, model, precision):
        with regard.load_translator(model, precision=precision) as translator:
            translations = self._translate(translator, self.lines)
        ours, theirs = (data.bleu(each, self.references) for each in (translations, self.greedy))
        return abs(ours - theirs) <= 0.3, f"BLEU {ours:.2f} against {theirs:.2f}"

    def alone_and_in_a_crowd(self, url, name):
        requests = [
            {
                "json": {
                    "q": line,
                    "source": "en",
                    "target": "de",
                    "model": name,
                    "beam_size": 1 if n % 10 else 4,
                }
            }
            for n, line in enumerate(self.lines[:450])
        ]
        alone, crowd = (load.send_all(f"{url}/translate", requests, n).answers for n in (1, 32))
        changed = sum(a != b for a, b in zip(alone, crowd, strict=True))
        return changed < len(requests) / 150, f"{changed} of {len(requests)} translations changed"


def show_coarser(name, task):
    for levels in COARSER_LEVELS:
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(Int8Lowering, "weight_levels", levels),
            mock.patch.object(vision, "REDUCED_LIMIT", 10),
            mock.patch.object(translation, "REDUCED_LIMIT", 10),
        ):
            bundle = export_bundle(DEFAULTS[name], f"{folder}/{name}", precisions=["int8"])
            holds, figures = task.reduced(bundle.folder, "int8")
        found = bundle.manifest.checks["int8"].distance
        verdict = "holds" if holds else "misses"
        print(
            f"     {name} {levels} levels: distance {found:.3f}, {verdict}: {figures}", flush=True
        )


def check_other_classifier(source, data_folder):
    with tempfile.TemporaryDirectory() as folder:
        bundle = export_bundle(source, f"{folder}/model", precisions=["int8"])
        print(bundle.describe(), flush=True)
        task = OtherPictures(bundle.folder, data_folder)
        holds, figures = task.reduced(bundle.folder, "auto")
    return report(holds, f"{source} default precision, {len(task.photos)} pictures: {figures}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    parser.add_argument("models", nargs="*", default=list(DEFAULTS))
    parser.add_argument("--coarser", action="store_true")
    parser.add_argument("--fp16", action="store_true", help="check that precision alone")
    parser.add_argument("--classifier", metavar="CHECKPOINT", help="check that model alone")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    if options.classifier:
        return 0 if check_other_classifier(options.classifier, options.data) else 1
    verdicts = []
    for name in options.models:
        task = (Texts if name == "t5" else Pictures)(name, options.data)
        if options.fp16:
            holds, figures = task.reduced(name, "fp16")
            verdicts.append(report(holds, f"{name} fp16: {figures}"))
            continue
        rows = {"fp32": task.exact(name), "default precision": task.reduced(name, "auto")}
        if name == "t5":
            rows |= trust.rows(name, options.data)
        with load.serving([sys.executable, "-m", "regard", "serve", name]) as server:
            rows["alone and among 32 clients"] = task.alone_and_in_a_crowd(server.url, name)
        verdicts += [report(ok, f"{name} {row}: {figures}") for row, (ok, figures) in rows.items()]
        if options.coarser:
            show_coarser(name, task)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
