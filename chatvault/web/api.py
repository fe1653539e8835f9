"""What the page asks. Each question is one tool, run as the request's caller, with a JSON object of its arguments."""

from base64 import b64decode
from typing import TYPE_CHECKING, Any

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import Response

from chatvault.callers import Caller
from chatvault.errors import VaultError
from chatvault.server import visits
from chatvault.server.refusals import Refusal
from chatvault.web.admission import Admission
from chatvault.web.assets import HEADERS
from chatvault.web.images import image_type
from chatvault.web.rendering.jobs import job_for
from chatvault.web.rendering.renderer import Renderer

if TYPE_CHECKING:
    from chatvault.service import Service
    from chatvault.tools.catalog import Tool


class Api:
    def __init__(self, admission: Admission | None) -> None:
        self._admission, self._renderer = admission, Renderer()

    async def ticket(self, request: Request) -> Response:
        ticket = (await _arguments(request)).get("ticket")
        granted = self._admission and isinstance(ticket, str) and self._admission.redeem(ticket)
        if not granted:
            raise Refusal(403, "ticket", "This link has been used, or has expired.")
        return _json(granted)

    async def data(self, tool: "Tool", request: Request) -> Response:
        self._renderer.warm_up()
        return _json(await _run(request, tool))

    async def memories(self, tool: "Tool", request: Request) -> Response:
        self._require_all_tools(request, "Memories")
        key = request.headers.get("chatvault-review-key", "")
        return _json(await _run(request, tool, is_person=bool(self._admission and self._admission.is_person(key))))

    async def messages(self, tool: "Tool", request: Request) -> Response:
        reply = await _run(request, tool)
        # Not on the tools' threads, where a slow text would hold up searches.
        return _json(await anyio.to_thread.run_sync(self._rendered, reply))

    async def image(self, tool: "Tool", request: Request) -> Response:
        self._require_all_tools(request, "Images")
        data = b64decode((await _run(request, tool)).data_base64)
        return Response(data, headers=HEADERS, media_type=image_type(data))

    def _require_all_tools(self, request: Request, what: str) -> None:
        """Beside /mcp, the page must not give a token's holder what the tools there keep from them."""
        if self._admission is None and visits.visit_of(request).calls.settings.tools == "core":
            raise VaultError(f"{what} are not served with CHATVAULT_TOOLS=core. “chatvault web” shows them.")

    def _rendered(self, reply: Any) -> object:
        shown = msgspec.to_builtins(reply)
        jobs = {place: job for place, message in enumerate(reply.messages) if (job := job_for(message))}
        for place, html in zip(jobs, self._renderer.render(jobs.values()), strict=True):
            shown["messages"][place] |= {"unformatted": True} if html is None else {"html": html}
        return shown


async def _run(request: Request, tool: "Tool", is_person: bool = False) -> Any:
    arguments = await _arguments(request)

    def work(service: "Service", caller: Caller) -> object:
        return service.run(tool, arguments, caller._replace(is_remote=False) if is_person else caller)

    return await visits.run_with_service(request, tool.name, work)


async def _arguments(request: Request) -> dict[str, object]:
    try:
        return msgspec.json.decode(await request.body(), type=dict[str, object])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise VaultError(f"The request must be a JSON object: {error}") from None


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), headers=HEADERS, media_type="application/json")
