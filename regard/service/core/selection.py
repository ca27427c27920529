"""Picks the model that answers a request."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from regard.errors import InputError, UnknownModelError
from regard.manifest import Capability, Direction, Task, Translation
from regard.runtime.text.languages import find_pairs, require_pairs
from regard.service.core.messages import Deployment
from regard.service.core.registry import Registry, ServedModel

ROLES: dict[Task, str] = {"classification": "classifier", "translation": "translator"}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model's name, with what it could do when it got its rank."""

    name: str
    task: Task
    capabilities: Collection[Capability]
    directions: Sequence[Direction]
    rank: int

    @classmethod
    def of(cls, deployment: Deployment) -> "Candidate":
        spec = deployment.bundle.manifest.spec
        directions = spec.directions if isinstance(spec, Translation) else []
        return cls(deployment.name, spec.task, spec.capabilities, directions, deployment.rank)

    @property
    def offer(self) -> tuple[object, ...]:
        """All that decides which requests it can answer."""
        return self.name, self.task, self.capabilities, self.directions

    def sources(self, source: str, target: str) -> list[str]:
        """List the languages that it could translate such a request from."""
        return [pair.source for pair in find_pairs(self.directions, source, target)]


class Precedence:
    """The order in which models answer a request that names none.

    It only grows at its end, so no reload hands such requests to another model.
    """

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []

    def add(self, deployment: Deployment) -> None:
        new = Candidate.of(deployment)
        if all(each.offer != new.offer for each in self.candidates):
            self.candidates.append(new)


class Selector:
    def __init__(self, registry: Registry, precedence: Precedence) -> None:
        self._registry, self._precedence = registry, precedence

    def candidates(self, task: Task, name: str | None) -> list[Candidate]:
        """List the models for a task in their order, or only the one that is named."""
        if name:
            named = Candidate.of(self._registry.named(name).deployment)
            if named.task != task:
                raise InputError(f"{name} is not a {ROLES[task]}.")
            return [named]
        if found := [each for each in self._precedence.candidates if each.task == task]:
            return found
        self._registry.active()  # raises while the models are loading
        raise InputError(f"This server has no {ROLES[task]}.")

    def picture_models(self, name: str | None, needs: Collection[Capability]) -> list[Candidate]:
        """Find the models that can do a job. If none can, the first is left to say why not."""
        candidates = self.candidates("classification", name)
        able = [each for each in candidates if all(need in each.capabilities for need in needs)]
        return able or candidates[:1]

    def translators(self, name: str | None, source: str, target: str) -> dict[Candidate, list[str]]:
        """Find the models that serve a language pair, each with the source languages that fit."""
        candidates = self.candidates("translation", name)
        able = {each: found for each in candidates if (found := each.sources(source, target))}
        if not able:
            present = [each for each in candidates if self._registry.find(each.name)]
            directions = [direction for each in present for direction in each.directions]
            require_pairs(directions, source, target)  # raises, with the pairs that are served
        return able

    def first(self, able: Sequence[Candidate], version: str | None) -> ServedModel:
        """Return the present version of the first model, unless others share its rank."""
        first = able[0]
        if len(tied := [each.name for each in able if each.rank == first.rank]) > 1:
            names = ", ".join(filter(self._registry.find, tied))
            raise InputError(f"Several models could answer; set model to one of {names}.")
        served = self._registry.find(first.name)
        if not served or served.model.manifest.spec.task != first.task:
            raise UnknownModelError(
                f"The {ROLES[first.task]} {first.name} has been removed; set model to another."
            )
        return self._registry.named(first.name, version)
