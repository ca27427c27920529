import io

import numpy as np
import pytest
import sentencepiece

from benchmarks.random_models import random_sentences
from regard.export.probes import SENTENCES


@pytest.fixture(scope="session")
def corpus():
    return [*random_sentences(200, np.random.default_rng(0)), *SENTENCES * 3]


@pytest.fixture(scope="session")
def train_pieces(corpus):
    """Trains a real SentencePiece model into a file, and returns its pieces."""

    def train(path, kind, size=90, sentences=corpus, **options):
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=(model := io.BytesIO()),
            model_type=kind,
            vocab_size=size,
            character_coverage=1,
            minloglevel=2,
            **options,
        )
        path.write_bytes(model.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
        return [processor.id_to_piece(n) for n in range(size)]

    return train
