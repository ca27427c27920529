"""The picture model that HTTP, the command line and Python all call."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError, ModelError
from regard.manifest import Scores
from regard.runtime.devices.runner import Arrays
from regard.runtime.model import wait_for
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.vision.engine import ExplainPicture, ForwardPicture
from regard.runtime.vision.explanations import AttentionMap, make_map, settle_question
from regard.runtime.vision.inputs import PictureInput, Source
from regard.runtime.vision.maps import Question
from regard.runtime.vision.overlay import MAX_SIDE, draw_overlay, has_enough_pixels, make_backdrop
from regard.runtime.vision.picture_model import PictureBatch, PictureModel, answer_files
from regard.runtime.vision.pictures import Decoded, Picture
from regard.runtime.vision.predictions import Prediction, Ranking

Embedding = NDArray[np.float32]
"""A picture's pooled features, not normalized."""


@dataclass(frozen=True)
class Analysis:
    predictions: list[Prediction]
    embedding: Embedding


class Classifier(PictureModel):
    """Classifies, embeds and explains pictures, as far as `spec.capabilities` allows.

    A picture is a file's bytes, a path, an open file, a Pillow image or an array.
    """

    def classify(
        self, picture: PictureInput, top_k: int = 5, function_to_apply: Scores | None = None
    ) -> list[Prediction]:
        """Find the `top_k` likeliest classes, best first.

        `function_to_apply` turns logits into scores; by default the checkpoint's config decides.
        """
        return wait_for(self.classify_async(picture, top_k, function_to_apply))

    def classify_batch(
        self, pictures: PictureBatch, top_k: int = 5, function_to_apply: Scores | None = None
    ) -> list[list[Prediction] | InputError]:
        """Answer in order. A bad picture's place holds its error, and harms no other."""
        return wait_for(self.classify_batch_async(pictures, top_k, function_to_apply))

    def classify_files(
        self, files: Sequence[Path], top_k: int = 5, function_to_apply: Scores | None = None
    ) -> Iterator[tuple[Path, list[Prediction] | InputError]]:
        """Yield each file with its answer or its error. Only a few are in memory at once."""
        return answer_files(files, lambda some: self.classify_batch(some, top_k, function_to_apply))

    def embed(self, picture: PictureInput) -> Embedding:
        """Compute the pooled features that the head reads, or a backbone's own pooled output."""
        return wait_for(self.embed_async(picture))

    def embed_batch(self, pictures: PictureBatch) -> list[Embedding | InputError]:
        """Answer in order. A bad picture's place holds its error, and harms no other."""
        return wait_for(self.embed_batch_async(pictures))

    def embed_files(self, files: Sequence[Path]) -> Iterator[tuple[Path, Embedding | InputError]]:
        """Yield each file with its embedding or its error. Only a few are in memory at once."""
        return answer_files(files, self.embed_batch)

    def attention(self, picture: PictureInput, **question: Any) -> AttentionMap:
        """Show where the model looked. The keywords are `Question`'s fields."""
        return wait_for(self.attention_async(picture, Question(**question)))

    def overlay(
        self, picture: PictureInput, found: AttentionMap, max_side: int = MAX_SIDE
    ) -> bytes:
        """Draw the map over its picture, as a PNG."""
        return wait_for(self.overlay_async(picture, found, max_side))

    async def classify_async(
        self,
        picture: PictureInput,
        top_k: int = 5,
        function_to_apply: Scores | None = None,
        context: RequestContext | None = None,
    ) -> list[Prediction]:
        self._require("classify")
        ranking = Ranking(top_k, function_to_apply)
        return await self._classify(context or RequestContext(), ranking, picture)

    async def classify_batch_async(
        self,
        pictures: PictureBatch,
        top_k: int = 5,
        function_to_apply: Scores | None = None,
        context: RequestContext | None = None,
    ) -> list[list[Prediction] | InputError]:
        self._require("classify")
        ranking, context = Ranking(top_k, function_to_apply), context or RequestContext()
        return await self._answer_each(pictures, partial(self._classify, context, ranking))

    async def embed_async(
        self, picture: PictureInput, context: RequestContext | None = None
    ) -> Embedding:
        self._require("embed")
        outputs = await self._forward(context or RequestContext(), picture, "embedding")
        return outputs["embedding"]

    async def embed_batch_async(
        self, pictures: PictureBatch, context: RequestContext | None = None
    ) -> list[Embedding | InputError]:
        self._require("embed")
        embed = partial(self.embed_async, context=context or RequestContext())
        return await self._answer_each(pictures, embed)

    async def analyze_batch_async(
        self, pictures: PictureBatch, ranking: Ranking, context: RequestContext
    ) -> list[Analysis | InputError]:
        """Classify and embed each picture in one run of the model."""
        self._require("classify", "embed")

        async def analyze(picture: PictureInput) -> Analysis:
            outputs = await self._forward(context, picture, "logits", "embedding")
            return Analysis(ranking.best(outputs["logits"], self.spec), outputs["embedding"])

        return await self._answer_each(pictures, analyze)

    async def attention_async(
        self, picture: PictureInput, question: Question, context: RequestContext | None = None
    ) -> AttentionMap:
        question, context = self._settle(question), context or RequestContext()
        return await self._explain(context, await self._prepare(context, picture), question)

    async def draw_attention_async(
        self, picture: PictureInput, question: Question, max_side: int, context: RequestContext
    ) -> bytes:
        """Do what `attention` and `overlay` do together, and decode the picture only once."""
        question, source = self._settle(question), await self._read(context, picture)

        def fit_and_shrink(decoded: Decoded) -> tuple[Picture, Decoded | None]:
            if has_enough_pixels(decoded, max_side):
                return self._fit(decoded), make_backdrop(decoded, max_side)
            return self._fit(decoded), None  # a large JPEG, which the model takes scaled down

        prepared, backdrop = await self._decode(context, source, fit_and_shrink)
        found = await self._explain(context, prepared, question)
        backdrop = backdrop or await self._backdrop(context, source, max_side)
        return await self._off_loop(context, partial(draw_overlay, backdrop, found.map, found.box))

    async def overlay_async(
        self, picture: PictureInput, found: AttentionMap, max_side: int
    ) -> bytes:
        if not 1 <= max_side <= MAX_SIDE:
            raise InputError(f"size must be from 1 to {MAX_SIDE}.")
        context = RequestContext()
        backdrop = await self._backdrop(context, await self._read(context, picture), max_side)
        return await self._off_loop(context, partial(draw_overlay, backdrop, found.map, found.box))

    async def _classify(
        self, context: RequestContext, ranking: Ranking, picture: PictureInput
    ) -> list[Prediction]:
        outputs = await self._forward(context, picture, "logits")
        return ranking.best(outputs["logits"], self.spec)

    async def _forward(self, context: RequestContext, picture: PictureInput, *names: str) -> Arrays:
        """Compute the outputs of these names for one picture."""
        prepared = await self._prepare(context, picture)
        outputs: Arrays = (await self._run(context, [ForwardPicture(prepared.pixels, names)]))[0]
        if not all(math.isfinite(each.sum()) for each in outputs.values()):
            raise ModelError(f"{self.name} gave outputs that are not finite numbers.")
        return outputs

    async def _backdrop(self, context: RequestContext, source: Source, max_side: int) -> Decoded:
        shrink = partial(make_backdrop, max_side=max_side)
        return await self._decode(context, source, shrink, max_side)

    def _settle(self, question: Question) -> Question:
        self._require(*question.needs)
        return settle_question(question, self.manifest.architecture, self.spec)

    async def _explain(
        self, context: RequestContext, picture: Picture, question: Question
    ) -> AttentionMap:
        task = ExplainPicture(picture, question.head_weights(self.spec.attention_layers))
        [outputs] = await self._run(context, [task])
        return make_map(self.name, self.spec, picture, question, outputs)
