"""A real OpenID Connect provider on loopback: Canaille."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.support.service import free_port, wait_for

SECRET = "the-password-of-each-test-user-and-client"
GROUPS = {"analyst": ["research", "ward"], "nurse": ["ward"], "visitor": ["canteen"]}


class Provider(NamedTuple):
    issuer: str
    key: rsa.RSAPrivateKey  # with which a test can sign what the provider never would
    process: subprocess.Popen[bytes]

    def access_token(self, user: str, client_id: str = "phenoserve") -> str:
        form = {"grant_type": "password", "username": user, "password": SECRET, "scope": "openid email groups"}
        answer = httpx.post(f"{self.issuer}/oauth/token", data=form, auth=(client_id, SECRET), timeout=60)
        return str(answer.raise_for_status().json()["access_token"])


@contextmanager
def providing(canaille: str, folder: Path, redirect_uri: str) -> Iterator[Provider]:
    port, key = free_port(), rsa.generate_private_key(65537, 2048)
    web_key = RSAAlgorithm.to_jwk(key, as_dict=True) | {"kid": "first"}
    del web_key["key_ops"]
    given = {"port": port, "redirect_uri": redirect_uri, "web_key": web_key, "secret": SECRET, "people": GROUPS}
    (folder / "provider.json").write_text(json.dumps(given))
    command = [Path(canaille).with_name("python"), "-I", Path(__file__).with_name("provider_process") / "serve.py"]
    with (folder / "provider.json").open() as arguments, (folder / "provider.txt").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdin=arguments, stdout=log, stderr=log)
    try:
        issuer = f"http://127.0.0.1:{port}"
        wait_for(lambda: process.poll() or httpx.get(f"{issuer}/.well-known/openid-configuration"), 120)
        if process.returncode:
            raise RuntimeError((folder / "provider.txt").read_text())
        yield Provider(issuer, key, process)
    finally:
        process.kill()
        process.wait()
