"""Deciding whether a request is let in, before any of its body is read."""

import hashlib
import ipaddress
import secrets

from fastapi import Request
from fastapi.responses import HTMLResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skcl._pages import render
from skcl.server._responses import refusal

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def is_this_machine(host: str) -> bool:
    """Say whether `host` is a name that nobody can point at another machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _name_and_port(authority: str) -> tuple[str, str | None]:
    """Split such as ``shop.example:8443`` or ``[::1]``."""
    name, colon, port = authority.lower().rpartition(":")
    if not (colon and port.isdecimal()):
        return authority.lower().strip("[]"), None
    return name.strip("[]"), port


def _is_same_origin(origin: str, host: str) -> bool:
    """A proxy may take the port out of the Host, or put in the one that a browser leaves out."""
    scheme, _, authority = origin.partition("://")
    origin_name, origin_port = _name_and_port(authority)
    host_name, host_port = _name_and_port(host)
    ports = (None, origin_port or _DEFAULT_PORTS.get(scheme))
    return origin_name == host_name and host_port in ports


def _from_this_machine(request: Request) -> bool:
    # Another site can point its own name at this machine, and is then of the same origin.
    host_name, _ = _name_and_port(request.headers.get("host", ""))
    # Behind a proxy on this machine, uvicorn takes the client from X-Forwarded-For.
    client = request.client
    return is_this_machine(host_name) and client is not None and is_this_machine(client.host)


def _hashed(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def _from_another_site(request: Request) -> bool:
    """Say whether a browser sent this for another site's page. A link from there is let through."""
    headers = request.headers
    if "origin" in headers and not _is_same_origin(headers["origin"], headers.get("host", "")):
        return True
    link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not link


class Guard:
    """Checks the token, or without one the Host; then the Origin."""

    def __init__(self, app: ASGIApp, token: str | None, port: int) -> None:
        self._app = app
        self._secret = None if token is None else _hashed(token.encode())
        self._cookie = f"skcl-{port}"  # a browser sends a host's cookies to all its ports

    def _is_secret(self, hashed: str) -> bool:
        return secrets.compare_digest(hashed.encode(), str(self._secret).encode())

    def _check_token(self, request: Request) -> Response | None:
        # Starlette reads a header's bytes as Latin-1.
        authorization = request.headers.get("authorization", "").encode("latin-1")
        scheme, _, token = authorization.partition(b" ")
        is_bearer = scheme.lower() == b"bearer" and self._is_secret(_hashed(token.strip()))
        if is_bearer and request.scope["path"] == "/sign-in":
            response = Response(status_code=204)
            https = request.url.scheme == "https"
            response.set_cookie(self._cookie, str(self._secret), httponly=True, secure=https)
            return response
        if is_bearer or self._is_secret(request.cookies.get(self._cookie, "")):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(render("server/token", title="skcl"), 401, challenge)
        return refusal(401, "Send the server's token as Authorization: Bearer TOKEN.", challenge)

    def _check(self, request: Request) -> Response | None:
        if self._secret is not None:
            response = self._check_token(request)
            if response is not None:
                return response
        elif not _from_this_machine(request):
            return refusal(
                403, "Without a token, the server answers only this machine, as localhost."
            )
        if _from_another_site(request):
            return refusal(403, "The server does not answer another site's page.")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if scope.get("method") == "HEAD":  # uvicorn, which has its own scope, leaves out the body
            scope = {**scope, "method": "GET"}
        response = self._check(Request(scope)) if scope["type"] == "http" else None
        await (response or self._app)(scope, receive, send_with_headers)
