"""How often a translation is far from its reference or changes an amount, beside the bare model's.

`make fidelity` runs this for the default translator. For another:
`python -m benchmarks.trust --data DIR MODEL [--lines N] [--show]`.
"""

import argparse
import sys
import time

import sacrebleu

import regard
from benchmarks import amounts, data

# A line of so many words is far if its chrF is lower. Inventions are, and so are free references.
FAR_WORDS, FAR_CHRF = 10, 22
MOST_WARNED_PERCENT = 2
AMOUNTS, AMOUNTS_SEED = 200, 2027
LEAST_KEPT_PERCENT = 95


def news(translator, folder, target, count=None, show=False):
    """Whether the bounds hold, and the figures."""
    lines, references = (each[:count] for each in data.news(folder, target))
    bleu, far, seconds = {}, {}, {}
    for format in ("raw", "text"):
        started = time.process_time()
        found = translator.translate_in_detail(lines, target, "en", format=format)
        seconds[format] = time.process_time() - started
        bleu[format] = data.bleu([each.text for each in found], references)
        far[format] = [
            (line, each)
            for line, each, reference in zip(lines, found, references, strict=True)
            if len(line.split()) >= FAR_WORDS
            and sacrebleu.sentence_chrf(each.text, [reference]).score < FAR_CHRF
        ]
    unwarned = [(line, each) for line, each in far["text"] if not each.warnings]
    for line, each in unwarned if show else ():
        print(f"     {line}\n       {each.text}")
    warned = 100 * sum(bool(each.warnings) for each in found) / len(lines)
    return (
        bleu["text"] >= bleu["raw"] and warned <= MOST_WARNED_PERCENT,
        f"BLEU {bleu['text']:.2f} against the bare model's {bleu['raw']:.2f}; "
        f"{len(unwarned)} far lines with no warning against {len(far['raw'])}, of {len(lines)}; "
        f"{warned:.2f}% warned; {seconds['text'] / seconds['raw']:.2f} times the CPU time",
    )


def kept_amounts(translator, target):
    sentences, expected = zip(*amounts.sentences(AMOUNTS, AMOUNTS_SEED), strict=True)
    changed = {}
    for format in ("raw", "text"):
        found = translator.translate_in_detail(sentences, target, "en", format=format)
        pairs = zip(found, expected, strict=True)
        changed[format] = [each for each, amount in pairs if not amounts.keeps(each.text, amount)]
    unwarned = sum(not each.warnings for each in changed["text"])
    return (
        len(changed["text"]) <= AMOUNTS * (100 - LEAST_KEPT_PERCENT) / 100 and unwarned <= 1,
        f"{len(changed['text'])} of {AMOUNTS} changed, {unwarned} with no warning, against the "
        f"bare model's {len(changed['raw'])}",
    )


def rows(model, folder, targets=tuple(data.NEWS), count=None, show=False):
    """Each row's name, with whether it holds and its figures."""
    with regard.load_translator(model) as translator:
        for target in targets:
            yield f"news, to {target}", news(translator, folder, target, count, show)
            if target in amounts.TARGETS:
                yield f"amounts, to {target}", kept_amounts(translator, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    parser.add_argument("model")
    parser.add_argument("--targets", nargs="+", default=list(data.NEWS))
    parser.add_argument("--lines", type=int, help="of each test set; by default all")
    parser.add_argument("--show", action="store_true", help="print far lines with no warning")
    options, verdicts = parser.parse_args(), []
    found = rows(options.model, options.data, options.targets, options.lines, options.show)
    for name, (holds, figures) in found:
        print(f"{'ok  ' if holds else 'MISS'} {name}: {figures}", flush=True)
        verdicts.append(holds)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
