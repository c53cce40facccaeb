"""STOW-RS in. A peer proves who it is with its token, before any of its body is read."""

import asyncio
import hashlib
import hmac
import logging
from base64 import b64decode

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from dicom_io.errors import InputError
from dicom_io.network.incoming_instance import Sink
from dicom_io.network.stow_rs_server import Upload
from node.audit import Refusals
from node.config.settings import Config

log = logging.getLogger(__name__)

_SHORTEST_TOKEN = 32  # too long to guess, so a quick hash and no throttling will do
_CLOSE = {"Connection": "close"}


def _token(authorization: str) -> bytes:
    """A bearer token, or a password with any user name."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode()
    try:
        return b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _address(request: Request) -> str:
    return request.client.host if request.client else ""


class Stow:
    def __init__(self, config: Config, sink: Sink, refusals: Refusals) -> None:
        self._config, self._sink, self._refusals = config, sink, refusals
        self._uploads: set[Upload] = set()
        self.router = APIRouter(prefix="/dicom-web")
        for path in ("/studies", "/studies/{study_uid}"):
            self.router.add_api_route(path, self._store, methods=["POST"])

    def studies_arriving(self) -> set[str]:
        return {upload.study_uid for upload in list(self._uploads) if upload.study_uid}

    def _sender(self, request: Request) -> str:
        token = _token(request.headers.get("Authorization", ""))
        digest, is_long = hashlib.sha256(token).hexdigest().encode(), len(token) >= _SHORTEST_TOKEN
        for peer in self._config.peers:
            if is_long and peer.accept_from and hmac.compare_digest((peer.stow_token_sha256 or "").encode(), digest):
                return peer.ae_title
        log.warning("Rejected STOW-RS from %s: no peer has its token", _address(request))
        self._refusals.note("caller rejected", actor="unknown", origin=_address(request), note="no peer has its token")
        raise HTTPException(
            401,
            f"Send a peer's token, of {_SHORTEST_TOKEN} characters or more, as a bearer token or a password.",
            {"WWW-Authenticate": 'Bearer realm="jawnode", Basic realm="jawnode"'},
        )

    async def _store(self, request: Request) -> JSONResponse:
        sender, limits = self._sender(request), self._config.dicom
        if len(self._uploads) >= limits.max_associations:
            raise HTTPException(
                503, f"The limit of {limits.max_associations} uploads is reached.", {"Retry-After": "5"}
            )
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise HTTPException(415, "Send the body without a Content-Encoding.")
        try:
            content_type = request.headers.get("Content-Type", "")
            upload = Upload(self._sink, sender, content_type, request.path_params.get("study_uid"), _address(request))
        except InputError as error:
            raise HTTPException(415, str(error)) from error
        self._uploads.add(upload)
        try:
            pieces = request.stream()
            while piece := await asyncio.wait_for(anext(pieces, b""), limits.idle_seconds):
                if not await run_in_threadpool(upload.write, piece):
                    break
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"Nothing came for {limits.idle_seconds:g} seconds.", _CLOSE) from error
        finally:
            self._uploads.remove(upload)
            upload.discard()
        await run_in_threadpool(upload.report_end)
        status, content = upload.response()
        return JSONResponse(content, status, media_type="application/dicom+json")
