"""The page's addresses. Those below /api are its own, and change with it."""

from functools import partial

from starlette.routing import Route

from chatvault.server.guard import Routes
from chatvault.tools.catalog import tool_named
from chatvault.tools.page import table
from chatvault.web.admission import Admission
from chatvault.web.api import Api
from chatvault.web.assets import asset


def page_routes(admission: Admission | None = None) -> Routes:
    """Without an admission, the page asks for a token, and shows memories but cannot change them."""
    api = Api(admission)
    questions = {
        "search": (api.data, tool_named("search_conversations")),
        "list": (api.data, tool_named("list_conversations")),
        "activity": (api.data, table.ACTIVITY),
        "conversation": (api.data, table.HEADING),
        "find": (api.data, table.FIND),
        "messages": (api.messages, table.MESSAGES),
        "message": (api.messages, table.MESSAGE),
        "image": (api.image, tool_named("get_conversation_image")),
        "memories": (api.memories, table.MEMORIES),
        "review": (api.memories, table.REVIEW),
    }
    return Routes(
        private=[
            Route(f"/api/{name}", partial(answer, tool), methods=["POST"]) for name, (answer, tool) in questions.items()
        ],
        public=[Route("/", asset), Route("/static/{name}", asset), Route("/ticket", api.ticket, methods=["POST"])],
    )
