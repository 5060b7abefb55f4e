"""How the pages sign a person in through the identity provider: the authorization code flow, with PKCE."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.dependencies import services
from app.api.identity import IdentityProvider
from app.api.middleware.auth import bearer_token, scopes_of
from app.api.serving.caches import FRESH_SECONDS
from app.errors import NotFoundError
from app.store import sessions

# A program needs none of these. It sends the provider's access token to /v1.
router = APIRouter(prefix="/sign-in", include_in_schema=False)

Code = Annotated[str, Body(pattern=r"^[ -~]+$", max_length=8192)]


@router.post("/start")
async def start_sign_in(request: Request) -> dict[str, str]:
    return (await _provider(request).start_sign_in())._asdict()


@router.post("/finish")
async def finish_sign_in(code: Code, verifier: Code, request: Request, response: Response) -> dict[str, Any]:
    settings, db = services(request).settings, services(request).all_projects
    person = await _provider(request).finish_sign_in(code, verifier)
    projects = scopes_of(person, settings.oidc_groups)
    token = await run_in_threadpool(sessions.begin, db, person, 3600 * settings.oidc_session_hours)
    response.headers["Cache-Control"] = "no-store"
    return {"token": token, "name": person.actor.rpartition(" (")[0], "projects": projects}


@router.delete("", status_code=204)
async def sign_out(request: Request) -> None:
    """Once this answers, no API process takes the token."""
    await run_in_threadpool(sessions.end, services(request).all_projects, bearer_token(request.headers))
    await asyncio.sleep(FRESH_SECONDS)


def _provider(request: Request) -> IdentityProvider:
    if (provider := services(request).provider) is None:
        raise NotFoundError("identity provider")
    return provider
