"""The pages for a browser, and the few static files that they load from this host alone."""

from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

router = APIRouter(tags=["pages"])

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
_SWAGGER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
_SWAGGER_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"
)


@router.get("/", response_class=Response, responses={200: {"content": {"text/html": {}}}})
async def playground() -> Response:
    """Try the models in a browser, and see what they looked at."""
    return await asset("index.html")


@router.get("/playground/{name}", include_in_schema=False)
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return Response(_FILES[name], headers=_HEADERS, media_type=_TYPES[PurePath(name).suffix])


@router.get("/docs", include_in_schema=False)
async def documentation() -> Response:
    # The addresses are relative, so that they hold under any prefix.
    page = get_swagger_ui_html(
        title="regard",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="playground/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )
    page.headers["Content-Security-Policy"] = _SWAGGER_POLICY
    return page


@router.get("/docs/{name}", include_in_schema=False)
async def documentation_asset(name: str) -> Response:
    if name not in _SWAGGER_FILES:
        raise HTTPException(404)
    return FileResponse(str(resources.files("fastapi_swagger.resources") / name))
