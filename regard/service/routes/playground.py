"""The playground: a page, and the few static files that it loads."""

from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(tags=["playground"])

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    file.name: file.read_bytes()
    for file in resources.files("regard.service").joinpath("playground").iterdir()
    if PurePath(file.name).suffix in _TYPES
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/", response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def page() -> Response:
    """Try the models in a browser, and see what they looked at."""
    return await asset("index.html")


@router.get("/playground/{name}", include_in_schema=False)
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name], headers=_HEADERS, media_type=_TYPES[PurePath(name).suffix])
