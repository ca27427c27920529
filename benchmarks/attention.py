"""Measures whether the default models' attention can be trusted. It exits with 1 on a miss.

Greying a map's hottest cells should cost the predicted class far more than greying others. With
two photos side by side, each one's class should peak on its own half. Sure word pairs should align.
"""

import argparse
import io
import statistics
import sys
import time

import httpx
import numpy as np
from PIL import Image

import regard
from benchmarks import data, load
from benchmarks.fidelity import report

GREYED_SHARE = 0.3
# What the hottest cells must cost, as a multiple of what random cells cost.
LEAST_RATIOS = {"vit": {"rollout": 4, "class": 4}, "swin": {"class": 2.5, "rollout": 1.3}}
# Model-labelled: nouns with one usual German translation.
NOUNS = """
    airport:flughafen book:buch car:auto child:kind church:kirche company:unternehmen day:tag
    door:tür family:familie father:vater friend:freund future:zukunft hospital:krankenhaus
    house:haus mayor:bürgermeister month:monat morning:morgen mother:mutter music:musik
    night:nacht percent:prozent price:preis question:frage report:bericht school:schule
    son:sohn street:straße summer:sommer teacher:lehrer thursday:donnerstag victim:opfer
    weekend:wochenende wife:frau word:wort work:arbeit
"""


def saved(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "BMP")
    return file.getvalue()


def greyed(pixels, cells):
    hottest = np.argsort(-cells, axis=None)[: round(GREYED_SHARE * cells.size)]
    mask = np.isin(np.arange(cells.size), hottest).reshape(cells.shape)
    size = len(pixels) // len(cells)
    return saved(np.where(mask.repeat(size, 0).repeat(size, 1)[..., None], np.uint8(128), pixels))


def score(model, picture, index):
    return next(each.score for each in model.classify(picture, 1000) if each.index == index)


def check_greying(model, photos, random):
    tops = [model.classify(saved(each), 1)[0] for each in photos]

    def cost(maps):
        after = (
            score(model, greyed(p, m), top.index)
            for p, m, top in zip(photos, maps, tops, strict=True)
        )
        return statistics.mean(top.score - left for top, left in zip(tops, after, strict=True))

    by_chance = None
    for method, least in LEAST_RATIOS[model.name].items():
        maps = [np.array(model.attention(saved(each), method=method).map) for each in photos]
        by_chance = by_chance or cost([random.random(each.shape) for each in maps])
        own, other = cost(maps), cost(maps[1:] + maps[:1])
        yield report(
            own >= least * by_chance and own > other,
            f"{model.name} {method}: greying costs {own:.2f}, {own / by_chance:.1f}x random's "
            f"{by_chance:.2f}; another photo's map {other:.2f}",
        )


def check_halves(model, photos):
    hits = []
    for pair in zip(photos[::2], photos[1::2], strict=False):
        both = saved(np.concatenate(pair, 1))
        for side, photo in enumerate(pair):
            label = model.classify(saved(photo), 1)[0].index
            cells = np.array(model.attention(both, label=label).map)
            # An odd grid's middle column lies on both photos, and counts as a miss.
            offset = cells.max(0).argmax() - (cells.shape[1] - 1) / 2
            hits.append(offset > 0 if side else offset < 0)
    share = 100 * np.mean(hits)
    return report(share >= 90, f"{model.name} class: {share:.0f}% of {len(hits)} on their own half")


def check_alignments(translator, lines):
    nouns = dict(pair.split(":") for pair in NOUNS.split())
    hits = {"nouns": [], "names and numbers": []}
    for sentence in translator.attention("\n".join(lines), "de", "en").sentences:
        source, target = ([x.text for x in side] for side in (sentence.source, sentence.target))
        folded = [word.lower() for word in target]
        for index, word in enumerate(source):
            copied = index and (word[0].isupper() or word.isdigit())
            wanted = word.lower() if copied else nouns.get(word)
            if source.count(word) == 1 and folded.count(wanted) == 1:
                pair = index, folded.index(wanted)
                hits["names and numbers" if copied else "nouns"].append(pair in sentence.alignment)
    for kind, found in hits.items():
        share = 100 * np.mean(found)
        yield report(share >= 85, f"t5: {share:.1f}% of {len(found)} pairs of {kind} aligned")


def check_time(name, files):
    times = {"/classify": [], "/attention/image": []}
    with (
        load.serving([sys.executable, "-m", "regard", "serve", name]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        for file in files:
            for path, found in times.items():
                started = time.perf_counter()
                client.post(path, content=file).raise_for_status()
                found.append(1000 * (time.perf_counter() - started))
    plain, mapped = map(statistics.median, times.values())
    return report(
        mapped <= 2.5 * plain,
        f"{name}: a map takes {mapped:.0f} ms, {mapped / plain:.1f}x /classify's {plain:.0f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    folder = parser.parse_args().data
    files, random, verdicts = data.full_size_photos(folder), np.random.default_rng(0), []
    images = (Image.open(io.BytesIO(file)).convert("RGB") for file in files)
    photos = [np.asarray(image.resize((224, 224))) for image in images]
    photos = [photos[index] for index in random.permutation(len(photos))]
    for name in LEAST_RATIOS:
        with regard.load_classifier(name) as model:
            verdicts += [*check_greying(model, photos, random), check_halves(model, photos)]
        verdicts.append(check_time(name, files[:30]))
    with regard.load_translator() as translator:
        verdicts += check_alignments(translator, data.news(folder)[0][::5])
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
