"""Every route of our own. Streamlit adds the pages and their websocket."""

from starlette.routing import Route

from core.web import address, sign_in, sso


def all_routes() -> list[Route]:
    return [
        Route(address.path("login"), sign_in.login, methods=["GET", "POST"]),
        Route(address.path("setup"), sign_in.setup, methods=["GET", "POST"]),
        Route(address.path("sso"), sso.start),
        Route(address.path("sso/callback"), sso.callback),
    ]
