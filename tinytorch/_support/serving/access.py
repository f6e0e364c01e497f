"""Who may call the server, and with how much."""

import hmac
import ipaddress
import re

from starlette.requests import ClientDisconnect, Request

from tinytorch._support.serving.forms import Refusal

MAX_BODY = 2**20  # bytes


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def require_access(request: Request, api_key: str | None) -> None:
    """A page of another site can make a browser call us, or point its own name at this machine."""
    headers, host = request.headers, request.headers.get("host", "")
    if not (api_key or is_loopback(re.sub(r":\d+$", "", host).strip("[]"))):
        raise Refusal(403, "Without --api-key, call this server as localhost or 127.0.0.1.")
    if "origin" in headers and headers["origin"].partition("://")[2].lower() != host.lower():
        raise Refusal(403, "A page of another site may not call this server.")
    scheme, _, key = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if api_key and not (scheme.lower() == b"bearer" and hmac.compare_digest(key, api_key.encode())):
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, message, "invalid_api_key")


async def read_body(request: Request) -> bytes:
    # Another site's form or script cannot send this type without asking first, and we never agree.
    kind = request.headers.get("content-type", "").partition(";")[0]
    if kind.strip().lower() != "application/json":
        raise Refusal(415, "Send the body as JSON, with `Content-Type: application/json`.")
    too_large, body = Refusal(413, f"The body is over {MAX_BODY:,} bytes."), bytearray()
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "The body was cut off.") from None
    return bytes(body)
