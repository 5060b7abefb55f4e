"""Checking the JSON Web Token that a CDS Hooks client signs for each call."""

from typing import NamedTuple

import jwt

from app.settings import CdsClient

ALGORITHMS = ("ES256", "ES384", "ES512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
CLOCK_SKEW_SECONDS = 30


class VerifiedToken(NamedTuple):
    client: CdsClient
    token_id: str
    expires_at: float


def verify(token: str, audience: str, clients: list[CdsClient]) -> VerifiedToken | None:
    """None for a token that is wrong in any way. The caller is not told which."""
    try:
        header, issuer = jwt.get_unverified_header(token), jwt.decode(token, options={"verify_signature": False})["iss"]
        client = next(client for client in clients if client.issuer == issuer)
        key = next(key for key in client.keys if key["kid"] == header["kid"])
        algorithm = header["alg"]
        if algorithm not in ALGORITHMS or algorithm != key.get("alg", algorithm) or str(header["typ"]).upper() != "JWT":
            return None
        if "jku" in header and header["jku"] not in client.jku:
            return None
        claims = jwt.decode(
            token,
            jwt.PyJWK(key, algorithm),
            algorithms=[algorithm],
            audience=audience,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["iss", "aud", "exp", "iat", "jti"]},
        )
        return VerifiedToken(client, claims["jti"], float(claims["exp"]) + 2 * CLOCK_SKEW_SECONDS)
    except (jwt.PyJWTError, KeyError, StopIteration, ValueError, OverflowError):
        return None
