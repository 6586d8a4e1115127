"""Signing in with a password, and creating the first admin."""

from html import escape
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from core.errors import BynineError, ForbiddenError, InputError
from core.services import sessions
from core.store.passwords import SHORTEST
from core.web import address, forms, server


async def login(request: Request) -> Response:
    if server.workspace().is_demo:
        return RedirectResponse(address.path(), 303)
    if request.method != "POST":
        refusal = request.session.pop("refusal", None)  # left by a failed single sign-on
        return await run_in_threadpool(_login_form, request, refusal and ForbiddenError(refusal))
    fields: dict[str, str] = {}
    try:
        fields = await forms.posted(request)
        secret = await run_in_threadpool(
            sessions.sign_in,
            server.workspace(),
            fields.get("name", ""),
            fields.get("password", ""),
            request.client.host if request.client else "",
        )
    except BynineError as error:
        return await run_in_threadpool(_login_form, request, error, fields.get("name", ""))
    return signed_in(request, secret, request.query_params.get("next", ""))


async def setup(request: Request) -> Response:
    fields: dict[str, str] = {}
    problem, key = "", request.query_params.get("key", "")
    try:
        await run_in_threadpool(sessions.check_setup, server.workspace(), key)
    except BynineError as error:
        return forms.notice(request, "This link no longer works", str(error), 400)
    try:
        if request.method == "POST":
            fields = await forms.posted(request)
            if fields.get("password") != fields.get("again"):
                raise InputError("The two passwords differ.")
            secret = await run_in_threadpool(
                sessions.finish_setup,
                server.workspace(),
                key,
                fields.get("name", ""),
                fields.get("password", ""),
            )
            return signed_in(request, secret, "")
    except BynineError as error:
        problem = str(error)
    body = (
        forms.field("Name or email", "name", "text", "username", fields.get("name", ""))
        + forms.field(f"Password ({SHORTEST}+ characters)", "password", "password", "new-password")
        + forms.field("Password again", "again", "password", "new-password")
        + "<button>Create admin</button>"
    )
    return forms.page(request, "Create the first admin", body, problem, 400 if problem else 200)


def _login_form(request: Request, error: BynineError | None = None, name: str = "") -> Response:
    body = (
        forms.field("Name or email", "name", "text", "username", name)
        + forms.field("Password", "password", "password", "current-password")
        + "<button>Sign in</button>"
    )
    if request.query_params.get("changed") == "password" and not error:
        body = f'<p role="status">Your password was changed. Sign in with the new one.</p>{body}'
    if server.workspace().definitions().sso.issuer:
        link = address.path("sso?" + urlencode({"next": request.query_params.get("next", "")}))
        body += f'<a class="button" href="{escape(link)}">Use single sign-on</a>'
    if sessions.needs_setup(server.workspace()):
        body += "<p>There is no admin yet. Open the one-time link that the server printed.</p>"
    else:
        body += (
            "<p><small>Forgotten your password? Ask a bynine admin, who can set a new one in "
            "Settings, under Accounts.</small></p>"
        )
    status = 429 if isinstance(error, sessions.ThrottledError) else 401 if error else 200
    return forms.page(request, "Sign in", body, str(error or ""), status)


def signed_in(request: Request, secret: str, target: str) -> Response:
    # Without its leading slashes, `target` cannot name another site.
    response = RedirectResponse(address.path(target.lstrip("/\\ \t\r\n")), 303)
    seconds = int(sessions.SESSION_LIFETIME.total_seconds())
    forms.set_cookie(request, response, server.cookie_name(server.workspace()), secret, seconds)
    return response
