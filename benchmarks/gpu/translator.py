"""A translator's engine against transformers' `generate`: its tokens, and its speed."""

from functools import partial

import torch
import transformers

from benchmarks.gpu.subject import LIMITS
from benchmarks.random_models import TASKS, random_sentences
from regard.runtime.decoding.sequences import SequenceGroup

PREFIX = TASKS["translation_en_to_de"]["prefix"]
STEPS = 32


def decode_all(engine, sources, width, generation, joining_per_step):
    waiting = [SequenceGroup(source, width, STEPS, generation) for source in sources]
    groups, finished = list(waiting), {}
    while len(finished) < len(groups):
        count = min(engine.free_slots // width, joining_per_step)
        finished.update(engine.advance(waiting[:count], multi_threaded=True))
        waiting = waiting[count:]
    return [finished[group][0].tokens for group in groups]


class Reference:
    def __init__(self, subject):
        self.model, self.kind = (
            subject.oracle(transformers.AutoModelForSeq2SeqLM),
            subject.device.kind,
        )
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(subject.checkpoint)

    def sentences(self, random, count, *lengths):
        texts = [PREFIX + each for each in random_sentences(count, random, *lengths)]
        return self.tokenizer(texts).input_ids

    def generate(self, sources, width):
        found = self.model.generate(**self._padded(sources), num_beams=width, max_new_tokens=STEPS)
        return found[:, 1:].tolist()

    def log_probabilities(self, sources, outputs):
        """Of each chosen token, and of the best one in its place; zero after a sentence's end."""
        labels = torch.tensor([x + [-100] * (STEPS - len(x)) for x in outputs]).to(self.kind)
        scores = self.model(**self._padded(sources), labels=labels).logits.log_softmax(-1)
        chosen = scores.gather(2, labels.clamp(min=0)[..., None])[..., 0]
        return chosen * (labels >= 0), scores.amax(-1) * (labels >= 0)

    def mean_score(self, sources, outputs):
        lengths = torch.tensor(list(map(len, outputs)))
        return float((self.log_probabilities(sources, outputs)[0].sum(1).cpu() / lengths).mean())

    def _padded(self, sources):
        return self.tokenizer.pad({"input_ids": sources}, return_tensors="pt").to(self.kind)


def check_translator(subject, random):
    spec, reference = subject.bundle.manifest.spec, Reference(subject)
    sentences, mean_score = partial(reference.sentences, random), reference.mean_score
    end = spec.generation.end_token
    sources = sentences(280, 1, 20) + sentences(20, 30, 200)
    beam_sources = sources[:64]
    their_beams = [
        row[: row.index(end) + 1] if end in row else row
        for row in reference.generate(beam_sources, 4)
    ]
    for precision in LIMITS:
        engine = subject.engine(precision)
        greedy = decode_all(engine, sources, 1, spec.generation, joining_per_step=9)
        chosen, best = reference.log_probabilities(sources, greedy)
        yield subject.judge(precision, "greedy, worst token's shortfall", (best - chosen).max())
        beams = decode_all(engine, beam_sources, 4, spec.generation, joining_per_step=3)
        equal = sum(ours == theirs for ours, theirs in zip(beams, their_beams, strict=True))
        gap = abs(mean_score(beam_sources, their_beams) - mean_score(beam_sources, beams))
        yield subject.judge(precision, f"beam 4, {equal} of {len(beams)} equal, score gap", gap)


def time_translator(subject, random):
    engine, reference = subject.engine("fp16"), Reference(subject)
    generation = subject.bundle.manifest.spec.generation
    if subject.device.kind == "cuda":
        reference.model.to(torch.bfloat16)  # it overflows in fp16
    for count, width in ((1, 1), (32, 1), (256, 1), (64, 4)):
        batch = reference.sentences(random, count, 20, 20)
        contenders = {
            "regard": partial(decode_all, engine, batch, width, generation, count),
            "generate": partial(reference.generate, batch, width),
        }
        what = f"batch of {count}, beam {width}, sentences of up to {STEPS} tokens"
        subject.compare_speed(what, count, contenders, repeats=3)
