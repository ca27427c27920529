"""/models, /metrics and the probes."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from regard.errors import NotReadyError
from regard.manifest import Classification, Translation
from regard.runtime.model import Model
from regard.service.core.counters import READY_WORKERS
from regard.service.core.registry import LOADING
from regard.service.monitoring.metrics import Snapshot
from regard.service.web.dependencies import CurrentService
from regard.service.web.openapi import NOT_READY
from regard.service.wire.schemas import Health, ModelCard

router = APIRouter(tags=["operations"])


@router.get("/models", responses=NOT_READY)
async def list_models(service: CurrentService) -> list[ModelCard]:
    """List each model, where and how it runs, and the figures of its export check."""
    return [_card(each.model) for each in service.registry.active()]


@router.get("/healthz", responses=NOT_READY)
async def healthz(service: CurrentService) -> Health:
    """Answer 200 while the process can serve."""
    for served, status in (await service.registry.statuses()).items():
        name = served.model.name
        if status.fault:
            raise NotReadyError(f"{name} {status.fault}; reload or restart the server.")
        if status.longest_step_s > service.settings.max_step_s:
            raise NotReadyError(f"A step of {name} does not return; restart the server.")
    return Health(status="ok")


@router.get("/health", name="health", responses=NOT_READY)  # LibreTranslate's name for it
@router.get("/readyz", responses=NOT_READY)
async def readyz(service: CurrentService) -> Health:
    """Answer 200 once every model is loaded, checked and warm, until the server drains."""
    if service.draining:
        raise NotReadyError("The server is shutting down.")
    if service.counters[READY_WORKERS] < service.counters.workers:
        raise NotReadyError(LOADING)
    return await healthz(service)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(service: CurrentService) -> Response:
    """Report metrics in Prometheus's text format."""
    statuses, reloads = await service.registry.statuses(), service.registry.reloads
    snapshot = Snapshot(service.admission, statuses, reloads, service.body_bytes)
    return Response(service.metrics.render(snapshot), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _card(model: Model) -> ModelCard:
    manifest, spec = model.manifest, model.manifest.spec
    pictures = spec if isinstance(spec, Classification) else None
    return ModelCard(
        name=model.name,
        version=model.version,
        task=spec.task,
        capabilities=list(spec.capabilities),
        architecture=manifest.architecture,
        device=model.device.kind,
        precision=model.precision,
        device_bytes=model.backend.info.device_bytes,
        source=manifest.source,
        revision=manifest.revision,
        preprocessing=spec.preprocessing if isinstance(spec, Classification) else spec.directions,
        scores=pictures.scores if pictures and pictures.labels else None,
        embedding_size=pictures.embedding_size if pictures and pictures.embedding_size else None,
        heads=_heads(spec),
        checked_against=manifest.checked_against,
        checks=manifest.checks,
    )


def _heads(spec: Classification | Translation) -> dict[str, list[int]]:
    if isinstance(spec, Classification):
        return {"raw": [layer.heads for layer in spec.attention_layers]}
    decoder, encoder = (
        [spec.heads] * spec.decoder_layers,
        [spec.encoder_heads] * spec.encoder_layers,
    )
    return {"cross": decoder, "encoder": encoder, "decoder": decoder}
