"""The messages between the process that runs the models and those that take requests.

They hold data alone. A model is known by an id, which a new version of it does not share.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from regard.bundle import Bundle
from regard.runtime.backend import BackendInfo
from regard.runtime.scheduling.pixel_budget import PixelClaim
from regard.runtime.scheduling.work_queue import InferenceRequest

ReloadResult = Literal["loaded", "removed", "failed"]
ReloadCounts = Counter[tuple[str, ReloadResult]]
"""How often reloading has had each result, by a model's name."""


@dataclass(frozen=True)
class Deployment:
    """One version of a model, whose backend is running."""

    id: int
    name: str
    bundle: Bundle
    info: BackendInfo
    rank: int
    """The lowest answers a request that names no model. The bundles of one folder share one."""
    depth_counter: int
    """The shared counter of its queue, which all versions of one name use."""


class LoadModel(NamedTuple):
    """Get ready to prepare this model's inputs, but give it no request yet."""

    deployment: Deployment


class ActivateModels(NamedTuple):
    """Give new requests to these models alone."""

    model_ids: list[int]
    reloads: ReloadCounts


class UnloadModel(NamedTuple):
    """Finish this model's accepted requests, then free it."""

    model_id: int


class Infer(NamedTuple):
    model_id: int
    request: InferenceRequest


class GetStatus(NamedTuple):
    model_id: int


class AcquirePixels(NamedTuple):
    claim: PixelClaim


class ReleasePixels(NamedTuple):
    claim: PixelClaim


RegistryMessage = LoadModel | ActivateModels | UnloadModel
BackendMessage = Infer | GetStatus | AcquirePixels | ReleasePixels
