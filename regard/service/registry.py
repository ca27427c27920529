"""The models that a server holds, and which of them answers a request."""

from typing import TypeVar

from regard.errors import InputError, NotReadyError, UnknownModelError
from regard.runtime.backend import Status
from regard.runtime.model import Model
from regard.runtime.text.languages import find_pairs, require_pairs
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier

LOADING = "The models are still loading; try again shortly."

Kind = TypeVar("Kind", bound=Model)


class Registry:
    def __init__(self) -> None:
        self._ranks: dict[Model, int] = {}

    def fill(self, ranks: dict[Model, int]) -> None:
        """Each model with its place among those named; the bundles of one folder share one."""
        self._ranks = ranks

    @property
    def loaded(self) -> bool:
        return bool(self._ranks)

    async def statuses(self) -> dict[Model, Status]:
        return {model: await model.backend.status() for model in self._ranks}

    def models(self) -> list[Model]:
        if not self._ranks:
            raise NotReadyError(LOADING)
        return list(self._ranks)

    def named(self, name: str) -> Model:
        for model in self.models():
            if model.name == name:
                return model
        known = ", ".join(model.name for model in self._ranks)
        raise UnknownModelError(f"No model is called {name[:80]!r}; the models are {known}.")

    def likely(self, kind: type[Model], name: str | None) -> list[Model]:
        """Those that may answer a request whose query string names this model, or none."""
        return [
            each for each in self.models() if isinstance(each, kind) and name in (None, each.name)
        ]

    def classifier(self, name: str | None) -> Classifier:
        return self.first(self._candidates(Classifier, name))

    def translators(self) -> list[Translator]:
        return [model for model in self.models() if isinstance(model, Translator)]

    def source_languages(self) -> tuple[str, ...]:
        directions = (each for model in self.translators() for each in model.spec.directions)
        return tuple(dict.fromkeys(code for each in directions for code in each.sources))

    def able_translators(
        self, name: str | None, source: str, target: str
    ) -> dict[Translator, list[str]]:
        """Those that can do the job, each with the source languages that fit."""
        translators = self._candidates(Translator, name)
        able = {
            each: [pair.source for pair in pairs]
            for each in translators
            if (pairs := find_pairs(each.spec.directions, source, target))
        }
        if not able:  # raises, with the pairs that are served
            require_pairs([d for each in translators for d in each.spec.directions], source, target)
        return able

    def first(self, able: list[Kind]) -> Kind:
        first = [model for model in able if self._ranks[model] == self._ranks[able[0]]]
        if len(first) > 1:
            names = ", ".join(model.name for model in first)
            raise InputError(f"Several models could answer; set model to one of {names}.")
        return first[0]

    def _candidates(self, kind: type[Kind], name: str | None) -> list[Kind]:
        models = [self.named(name)] if name else self.models()
        if found := [model for model in models if isinstance(model, kind)]:
            return found
        job = kind.__name__.lower()
        raise InputError(f"{name} is not a {job}." if name else f"This server has no {job}.")
