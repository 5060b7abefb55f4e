"""Runs Canaille with its people and clients in memory. The arguments of `main` come as JSON on standard input."""

import json
import sys

from canaille import create_app
from canaille.app import models
from canaille.oidc.provider import OpenIDCode


def leave_groups_to_userinfo(user_name):
    """As some providers do for everyone."""
    whole = OpenIDCode.generate_user_info

    def id_token_claims(grant, user, scope):
        claims = whole(grant, user, scope)
        if user.user_name == user_name:
            del claims["groups"]
        return claims

    OpenIDCode.generate_user_info = id_token_claims


def main(port, redirect_uri, web_key, secret, people):
    config = {
        "SECRET_KEY": secret,
        "SERVER_NAME": f"127.0.0.1:{port}",
        "PREFERRED_URL_SCHEME": "http",
        "SESSION_COOKIE_SECURE": False,
        "CANAILLE": {"DATABASE": "memory", "FORCE_HTTPS": False, "JAVASCRIPT": False, "HTMX": False},
        "CANAILLE_OIDC": {"ACTIVE_JWKS": [web_key], "USERINFO_MAPPING": {"SUB": "id-{{ user.user_name }}"}},
    }
    app = create_app(config)
    with app.app_context():
        members = {}
        for name, groups in people.items():
            user = models.User(user_name=name, family_name=name, emails=[f"{name}@example.org"], password=secret)
            app.backend.save(user)
            for group in groups:
                members.setdefault(group, []).append(user)
        for group, users in members.items():
            app.backend.save(models.Group(display_name=group, members=users))
        for client_id in ("phenoserve", "another-service"):
            client = models.Client(
                client_id=client_id,
                client_name=client_id,
                client_secret=secret,
                client_uri=redirect_uri,
                redirect_uris=[redirect_uri],
                grant_types=["authorization_code", "password"],
                response_types=["code"],
                scope=["openid", "profile", "email", "groups"],
                token_endpoint_auth_method="client_secret_basic",
            )
            app.backend.save(client)
            client.audience = [client]
            app.backend.save(client)
    leave_groups_to_userinfo("nurse")
    app.run("127.0.0.1", port)


if __name__ == "__main__":
    main(**json.load(sys.stdin))
