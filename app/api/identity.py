"""Learning who a person is from an OpenID Connect provider."""

import asyncio
import logging
import math
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, NamedTuple

import httpx2
import jwt
from authlib.common.errors import AuthlibBaseError
from authlib.common.security import generate_token
from authlib.integrations.starlette_client import OAuth

from app import limits
from app.ehr.tokens import ALGORITHMS, CLOCK_SKEW_SECONDS
from app.errors import ProviderError, SignInError
from app.settings import Settings
from app.store import keys
from app.store.sessions import Person

_TIMEOUT_SECONDS = 5
_KEYS_FRESH_SECONDS = 300
_KEYS_RETRY_SECONDS = 10  # so that tokens with made-up key ids cannot flood the provider
_NAME_CLAIMS = ("preferred_username", "email", "upn", "name")
_logger = logging.getLogger(__name__)


class Attempt(NamedTuple):
    """A sign-in that has begun. The browser's tab keeps it, so any API process can finish it."""

    url: str
    state: str
    verifier: str


class IdentityProvider:
    """It is first called when a person comes, so keys work while it is down."""

    def __init__(self, settings: Settings) -> None:
        assert settings.oidc_issuer
        self._settings = settings
        self._redirect_uri = str(settings.public_url).rstrip("/") + "/"
        self._client = OAuth().register(
            "provider",
            issuer=settings.oidc_issuer,
            server_metadata_url=settings.oidc_issuer.rstrip("/") + "/.well-known/openid-configuration",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
                "verify": ssl.create_default_context(),  # once, since loading it would hold up the event loop
            },
        )
        self._keys: dict[str | None, dict[str, Any]] = {}
        self._keys_asked_at = -math.inf
        self._asking = asyncio.Lock()

    async def start_sign_in(self) -> Attempt:
        verifier = generate_token(64)
        with _provider_failures():
            made = await self._client.create_authorization_url(
                self._redirect_uri, code_verifier=verifier, nonce=_nonce(verifier)
            )
        return Attempt(made["url"], made["state"], verifier)

    async def finish_sign_in(self, code: str, verifier: str) -> Person:
        with _provider_failures():
            await self._client.load_server_metadata()
            try:
                tokens = await self._client.fetch_access_token(self._redirect_uri, code=code, code_verifier=verifier)
                claims = await self._client.parse_id_token(tokens, _nonce(verifier), leeway=CLOCK_SKEW_SECONDS)
            except AuthlibBaseError as error:
                raise SignInError(f"The sign-in was refused ({error.error}); try again") from None
            if claims is None:
                raise SignInError("The identity provider sent no ID token")
            if self._groups(claims) is None and "userinfo_endpoint" in self._client.server_metadata:
                claims = {**await self._client.userinfo(token={**tokens, "userinfo": claims}), **claims}
        return self._person(claims)

    async def token_holder(self, token: str) -> Person | None:
        """None for an access token that is wrong in any way."""
        try:
            header = jwt.get_unverified_header(token)
            key, algorithm = await self._signing_key(header.get("kid")), header["alg"]
            if key is None or algorithm not in ALGORITHMS or algorithm != key.get("alg", algorithm):
                return None
            claims = jwt.decode(
                token,
                jwt.PyJWK(key, algorithm),
                algorithms=[algorithm],
                issuer=self._settings.oidc_issuer,
                audience=self._settings.oidc_audience or self._settings.oidc_client_id,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["iss", "aud", "sub", "exp"]},
            )
        except (jwt.PyJWTError, KeyError, ValueError, OverflowError) as error:
            _logger.info("A token was refused (%s)", type(error).__name__)
            return None
        return self._person(claims)

    async def _signing_key(self, key_id: str | None) -> dict[str, Any] | None:
        """While the provider is slow or down, its last keys stay in use."""
        is_known = key_id in self._keys
        if not (is_known and self._asking.locked()):
            async with self._asking:
                if monotonic() - self._keys_asked_at > (_KEYS_FRESH_SECONDS if is_known else _KEYS_RETRY_SECONDS):
                    await self._fetch_keys()
        if not self._keys:
            raise ProviderError
        return self._keys.get(key_id)

    async def _fetch_keys(self) -> None:
        with suppress(ProviderError), _provider_failures():
            published: list[Any] = (await self._client.fetch_jwk_set(force=True))["keys"]
            self._keys = {key.get("kid"): key for key in published if key.get("use", "sig") == "sig"}
        self._keys_asked_at = monotonic()

    def _person(self, claims: Mapping[str, Any]) -> Person:
        # A name may change, or pass to someone else. The subject never does.
        name = next((claims[claim] for claim in _NAME_CLAIMS if claims.get(claim)), None)
        actor = f"{_printable(name or 'unnamed')} ({_printable(claims['sub'])})"
        held = self._groups(claims) or []
        return Person(actor, sorted({grant.group for grant in self._settings.oidc_groups if grant.group in held}))

    def _groups(self, claims: Mapping[str, Any]) -> list[Any] | None:
        """The claim's name is its own, such as a URL, or a path, such as `realm_access.roles`."""
        name = self._settings.oidc_groups_claim
        found: Any = claims
        for step in [name] if name in claims else name.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        return found if found is None or isinstance(found, list) else [found]


def _nonce(verifier: str) -> str:
    """It ties the ID token to the tab that holds the verifier, also where a provider ignores PKCE."""
    return keys.digest(f"nonce {verifier}")


def _printable(claim: Any) -> str:
    return "".join(filter(str.isprintable, str(claim)))[: limits.NAME_LENGTH]


@contextmanager
def _provider_failures() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, AuthlibBaseError, KeyError, ValueError) as error:
        _logger.warning("The identity provider did not answer as it should (%s)", type(error).__name__)
        raise ProviderError from None
