"""Reading the body of a request, up to a limit."""

from starlette.requests import Request

_LARGEST_BODY = 4 * 1024 * 1024


class BodyTooLarge(ValueError):
    pass


async def body_of(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise BodyTooLarge(f"A request may have up to {_LARGEST_BODY >> 20} MB.")
    return bytes(body)
