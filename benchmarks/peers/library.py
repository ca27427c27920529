"""CTranslate2 as a library: translates the lines of standard input in sorted batches.

It prints the translations and the seconds that they took as JSON. Loading is not timed.
"""

import argparse
import json
import os
import sys
import time

import ctranslate2
import transformers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    for option in ("--beams", "--batch"):
        parser.add_argument(option, type=int, required=True)
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.source)
    model = ctranslate2.Translator(
        f"ctranslate2-{options.source.replace('/', '-')}",  # as server.py converted it
        compute_type="int8",
        inter_threads=len(os.sched_getaffinity(0)),
        intra_threads=1,
    )
    texts = [f"translate English to German: {line}" for line in json.load(sys.stdin)]
    started = time.perf_counter()
    sources = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(texts).input_ids]
    # With a batch size, it sorts its input by length.
    found = model.translate_batch(sources, max_batch_size=options.batch, beam_size=options.beams)
    outputs = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
    translations = tokenizer.batch_decode(outputs, skip_special_tokens=True)
    json.dump([translations, time.perf_counter() - started], sys.stdout)


if __name__ == "__main__":
    main()
