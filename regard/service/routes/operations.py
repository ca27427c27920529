"""/models, /healthz, /readyz and /metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from regard.errors import NotReadyError
from regard.manifest import Classification, Translation
from regard.runtime.model import Model
from regard.service.context import READY, PlainRoute, answer, context_of
from regard.service.registry import LOADING
from regard.service.wire.schemas import ModelCard

router = APIRouter(tags=["operations"], route_class=PlainRoute)


@router.get("/models", response_model=list[ModelCard])
async def models(request: Request) -> Response:
    """Each model, where and how it runs, and the figures of its export check."""
    return answer([_card(model) for model in context_of(request).registry.models()])


@router.get("/healthz", response_model=dict[str, str])
async def healthz(request: Request) -> Response:
    """200 while the process can serve."""
    context = context_of(request)
    for model, status in (await context.registry.statuses()).items():
        if status.fault:
            raise NotReadyError(f"{model.name} {status.fault}; restart the server.")
        if status.longest_step_s > context.settings.max_step_s:
            raise NotReadyError(f"A step of {model.name} does not return; restart the server.")
    return answer({"status": "ok"})


@router.get("/readyz", response_model=dict[str, str])
async def readyz(request: Request) -> Response:
    """200 once every model is loaded, checked and warm, and until the server starts to drain."""
    context = context_of(request)
    if context.draining:
        raise NotReadyError("The server is shutting down.")
    if context.tally[READY] < context.tally.workers:
        raise NotReadyError(LOADING)
    return await healthz(request)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    context = context_of(request)
    text = context.metrics.render(context.admission, await context.registry.statuses())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _card(model: Model) -> ModelCard:
    manifest, spec = model.manifest, model.manifest.spec
    return ModelCard(
        name=model.name,
        version=model.version,
        task=spec.task,
        architecture=manifest.architecture,
        device=model.device.kind,
        precision=model.precision,
        device_bytes=model.backend.facts.device_bytes,
        source=manifest.source,
        revision=manifest.revision,
        preprocessing=spec.preprocessing if isinstance(spec, Classification) else spec.directions,
        scores=spec.scores if isinstance(spec, Classification) else None,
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
