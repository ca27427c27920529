"""Trains a small nn.Transformer on toy English and German, exports it, and serves it.

python examples/toy_transformer.py FOLDER [options of `regard serve`]
curl localhost:8000/translate -d 'q=The small cat has seen the red house.' -d target=de
"""

import math
import os
import random
import sys
from pathlib import Path

import torch
from tokenizers import SentencePieceBPETokenizer
from torch import nn

from regard.export import export_bundle

WIDTH, HEADS, STEPS, BATCH = 64, 4, 900, 48
MARKERS = PAD, START, END, _ = "<pad>", "<bos>", "<eos>", "<unk>"
NOUNS = {"cat": "die Katze", "woman": "die Frau", "child": "das Kind", "house": "das Haus"}
ADJECTIVES = {"small": "kleine", "old": "alte", "red": "rote", "new": "neue"}
VERBS = {"seen": "gesehen", "found": "gefunden", "heard": "gehört", "painted": "gemalt"}
# All that the saved weights cannot say.
CONFIG = f"""
heads = {HEADS}
activation = "relu"
norm = "post"
scale_embeddings = true
pair = "en:de"
tokenizer = "tokenizer.json"
source_template = "{{}} {END}"
start_token = "{START}"
end_token = "{END}"
"""


def noun_phrase():
    noun, adjective = random.choice(list(NOUNS)), random.choice(list(ADJECTIVES))
    article, name = NOUNS[noun].split()
    if random.random() < 0.5:
        return f"the {noun}", f"{article} {name}"
    return f"the {adjective} {noun}", f"{article} {ADJECTIVES[adjective]} {name}"


def sentence_pair():
    """German moves the verb to the end, so the model must do more than look words up."""
    subject, thing, verb = noun_phrase(), noun_phrase(), random.choice(list(VERBS))
    pair = f"{subject[0]} has {verb} {thing[0]}.", f"{subject[1]} hat {thing[1]} {VERBS[verb]}."
    return tuple(text[0].upper() + text[1:] for text in pair)


class Translator(nn.Module):
    def __init__(self, vocabulary_size):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, WIDTH)
        nn.init.normal_(self.embedding.weight, std=WIDTH**-0.5)
        angles = torch.arange(64)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))
        self.transformer = nn.Transformer(WIDTH, HEADS, 2, 2, 128, dropout=0, batch_first=True)
        self.generator = nn.Linear(WIDTH, vocabulary_size)

    def embed(self, tokens):
        return self.embedding(tokens) * math.sqrt(WIDTH) + self.positions[: tokens.shape[1]]

    def forward(self, source, target):
        states = self.transformer(
            self.embed(source),
            self.embed(target),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(target.shape[1]),
            src_key_padding_mask=source == 0,
            memory_key_padding_mask=source == 0,
        )
        return self.generator(states)


def train(folder):
    random.seed(0)
    torch.manual_seed(0)
    tokenizer = SentencePieceBPETokenizer()
    texts = [text for _ in range(500) for text in sentence_pair()]
    tokenizer.train_from_iterator(texts, 200, special_tokens=list(MARKERS), show_progress=False)
    tokenizer.enable_padding(pad_token=PAD)
    model = Translator(tokenizer.get_vocab_size())
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
    for step in range(1, STEPS + 1):
        pairs = [sentence_pair() for _ in range(BATCH)]
        sides = [a + END for a, _ in pairs], [START + b + END for _, b in pairs]
        source, target = (torch.tensor([x.ids for x in tokenizer.encode_batch(s)]) for s in sides)
        logits = model(source, target[:, :-1])
        loss = nn.functional.cross_entropy(logits.mT, target[:, 1:], ignore_index=0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    torch.save({"model": model.state_dict(), "step": STEPS}, folder / "checkpoint.pt")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "regard.toml").write_text(CONFIG)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    train(folder)
    bundle = export_bundle(folder / "checkpoint.pt", folder / "toy", force=True)
    print(bundle.describe(), flush=True)
    serve = [sys.executable, "-m", "regard", "serve", str(bundle.folder), *sys.argv[2:]]
    os.execv(sys.executable, serve)
