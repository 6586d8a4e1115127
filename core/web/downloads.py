"""Files that stream to the client, however large they are."""

from collections.abc import Iterator

from starlette.responses import StreamingResponse

from core.model.validation import validated
from core.services import audit, packages
from core.web.api import Call


def package(call: Call) -> object:
    download = packages.download(call.caller, call.path["id"])
    return _attachment(download.name, "application/zip", download.chunks)


def audit_trail(call: Call) -> object:
    pieces = audit.export(call.caller, validated(audit.AuditFilter, call.given))
    return _attachment("bynine-audit.csv", "text/csv", pieces)


def _attachment(name: str, kind: str, pieces: Iterator[str | bytes]) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingResponse(pieces, headers=headers, media_type=kind)
