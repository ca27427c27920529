"""Checkpoints with random weights, saved by transformers as a user's would be. No network."""

import string

import torch
import transformers

WORDS = ["the", "a", "of", "to", "you", "good", "morning", "train", "rain", "book", "town", "read"]
TASKS = {
    f"translation_en_to_{code}": {"prefix": f"to {name}: "}
    for code, name in (("de", "German"), ("fr", "French"))
}

TOY = {
    "vit": {
        "image_size": 32,
        "patch_size": 8,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 64,
        "num_labels": 10,
    },
    "swin": {
        "image_size": 32,
        "patch_size": 2,
        "embed_dim": 16,
        "depths": [2, 2],
        "num_heads": [2, 4],
        "window_size": 4,
        "num_labels": 10,
    },
    "t5": {
        "vocab_size": 128,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
    },
}
# transformers' defaults are ViT-B/16, Swin-T and T5-small.
REAL = {"vit": {"num_labels": 1000}, "swin": {"num_labels": 1000}, "t5": {}}


def save_random_model(folder, architecture, seed=0, **settings):
    torch.manual_seed(seed)
    if architecture == "t5":
        model, processor = _translator(settings)
    else:
        model, processor = _classifier(architecture, settings)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _classifier(architecture, settings):
    config = transformers.AutoConfig.for_model(architecture, **settings)
    model = transformers.AutoModelForImageClassification.from_config(config)
    randomize(model)
    size = config.image_size
    height, width = (size, size) if isinstance(size, int) else size
    return model, transformers.ViTImageProcessorPil(
        size={"height": height, "width": width},
        image_mean=[0.48, 0.45, 0.4],
        image_std=[0.23, 0.22, 0.25],
        resample=3 if architecture == "swin" else 2,
    )


def _translator(settings):
    config = transformers.T5Config(decoder_start_token_id=0, task_specific_params=TASKS, **settings)
    model = transformers.T5ForConditionalGeneration(config)
    randomize(model)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith(".q.weight"):
                weight *= config.d_kv**-0.5  # T5 leaves this scale to its weights
            if name.endswith(".o.weight"):
                weight *= 2
            if name.endswith(".wo.weight"):
                # Large and without a constant part, or each token would only predict itself.
                weight.copy_(12 * (weight - weight.mean(1, keepdim=True)))
        model.shared.weight.normal_()
        model.shared.weight[config.eos_token_id] *= 1.5  # so that toy translations end
    characters = ["▁", *string.ascii_letters, *string.digits, *".,:?!-'"]
    pieces = ["<pad>", "</s>", "<unk>", *characters, *(f"▁{word}" for word in WORDS)]
    pieces += [f"▁w{number}" for number in range(config.vocab_size - len(pieces))]
    return model, transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)


@torch.no_grad()
def randomize(model):
    """Fresh models have zero biases and unit norms, which would hide a mixed-up weight."""
    for name, weight in model.named_parameters():
        if "relative" in name:
            weight.normal_()
        elif weight.ndim == 1:
            weight.normal_(1.0 if name.endswith(("weight", "gamma")) else 0.0, 0.1)
        else:
            weight.normal_(0, weight[0].numel() ** -0.5)
    return model


def random_sentences(count, random, shortest=3, longest=12):
    lengths = random.integers(shortest, longest + 1, count)
    return [" ".join(random.choice(WORDS, length)) + "." for length in lengths]
