"""Signing in through a real identity provider: to the pages in a browser, and to the API with its access tokens."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from playwright.sync_api import expect
from pydantic import ValidationError

from app.api import identity
from app.api.identity import IdentityProvider
from app.errors import ProviderError
from app.settings import Settings
from app.store.sessions import Person
from tests.support.provider import SECRET, providing
from tests.support.service import free_port, serving
from tests.web.steps import press

GRANTS = [
    {"group": "research", "project": "research", "scope": "train"},
    {"group": "research", "scope": "admin"},
    {"group": "ward", "scope": "lookup"},
]
ANALYST = "analyst@example.org (id-analyst)"


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def provider(need, tmp_path_factory, port):
    with providing(need("canaille"), tmp_path_factory.mktemp("provider"), f"http://127.0.0.1:{port}/") as running:
        yield running


@pytest.fixture(scope="module")
def settings(provider, port):
    return {
        "public_url": f"http://127.0.0.1:{port}",
        "oidc_issuer": provider.issuer,
        "oidc_client_id": "phenoserve",
        "oidc_client_secret": SECRET,
        "oidc_scopes": "email groups",
        "oidc_groups": GRANTS,
    }


@pytest.fixture(scope="module")
def server(tmp_path_factory, settings, port):
    variables = {f"PHENOSERVE_{name.upper()}": value for name, value in settings.items()}
    variables["PHENOSERVE_OIDC_GROUPS"] = json.dumps(GRANTS)
    with serving(tmp_path_factory.mktemp("server"), "--no-worker", "--port", str(port), **variables) as running:
        yield running


@pytest.fixture
def tab(browser, server):
    with browser.new_context(base_url=str(server.base_url)) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert errors == []


def sign_in(tab, user, path="/"):
    tab.goto(path)
    press(tab, "Sign in with your organisation")
    for field, text in (("login", user), ("password", SECRET)):
        tab.locator(f"input[name={field}]").fill(text)
        tab.keyboard.press("Enter")


def headers(token, project=None):
    return {"Authorization": f"Bearer {token}"} | ({"Phenoserve-Project": project} if project else {})


def test_a_person_signs_in_changes_project_is_named_in_the_audit_trail_and_signs_out(tab, server):
    sign_in(tab, "analyst", "/#/models")
    expect(tab.locator("#person")).to_contain_text("analyst@example.org")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Models")
    assert tab.url == f"{server.base_url}/#/models"
    entries = server.call("GET", "/v1/audit")["entries"]
    assert (ANALYST, "list_models", 200) in [(one["actor"], one["action"], one["status"]) for one in entries]

    with tab.expect_response("**/v1/datasets*") as listed:
        tab.get_by_label("Project").select_option("research")
    assert (listed.value.request.headers["phenoserve-project"], listed.value.status) == ("research", 200)
    token = tab.evaluate("sessionStorage.getItem('key')")
    assert server.get("/v1/keys", headers=headers(token, "research")).status_code == 403
    assert server.get("/v1/keys", headers=headers(token, "default")).status_code == 200
    assert not any(token.encode() in file.read_bytes() for file in server.folder.rglob("*") if file.is_file())

    press(tab, "Sign out")
    expect(tab.get_by_label("API key")).to_be_visible()
    assert server.get("/v1/keys", headers=headers(token, "default")).status_code == 401


def test_a_person_in_no_mapped_group_is_told_so(tab):
    sign_in(tab, "visitor")
    expect(tab.locator("#news")).to_contain_text("no group that has access here")
    assert tab.evaluate("sessionStorage.length") == 0


def test_a_code_signs_in_only_the_tab_that_asked_for_it_and_only_once(tab, server):
    tab.route("**/sign-in/finish", lambda route: route.abort())
    with tab.expect_request("**/sign-in/finish") as held:
        sign_in(tab, "nurse")
    sent = held.value.post_data_json
    tab.goto(f"/?code={sent['code']}&state=of-another-tab")
    expect(tab.locator("#news")).to_contain_text("did not begin in this tab")
    other = server.call("POST", "/sign-in/start")["verifier"]
    assert server.post("/sign-in/finish", json=sent | {"verifier": other}).status_code == 401
    assert server.call("POST", "/sign-in/finish", sent)["projects"] == {"default": "lookup"}
    assert server.post("/sign-in/finish", json=sent).status_code == 401


def test_an_access_token_may_do_what_its_groups_may_and_keys_stay(server, provider):
    tokens = {user: provider.access_token(user) for user in ("analyst", "nurse", "visitor")}
    tokens["misdirected"] = provider.access_token("analyst", "another-service")
    made = server.call(
        "POST", "/v1/keys", {"name": "EHR", "scope": "admin"}, headers=headers(tokens["analyst"], "default")
    )
    tokens["key"] = made["key"]
    for holder, project, path, status in [
        ("analyst", "research", "datasets", 200),
        ("analyst", "research", "keys", 403),
        ("analyst", "cardiology", "datasets", 403),
        ("analyst", None, "datasets", 400),
        ("nurse", None, "models/unknown", 404),
        ("nurse", None, "datasets", 403),
        ("nurse", "research", "models/unknown", 403),
        ("visitor", None, "models/unknown", 403),
        ("misdirected", "default", "datasets", 401),
        ("key", None, "keys", 200),
        ("key", "research", "keys", 403),
    ]:
        answer = server.get(f"/v1/{path}", headers=headers(tokens[holder], project))
        assert answer.status_code == status, (holder, project, path)
    entries = server.call("GET", "/v1/audit")["entries"]
    assert [one["actor"] for one in entries if one["action"] == "create_key"] == [ANALYST]
    assert not any(token in server.log() for token in tokens.values())


def signed(provider, key=None, algorithm="RS256", kid="first", **changes):
    claims = {"iss": provider.issuer, "aud": "phenoserve", "sub": "7", "exp": time.time() + 600, "groups": ["ward"]}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return jwt.encode(claims, None if algorithm == "none" else key or provider.key, algorithm, {"kid": kid})


def run(scenario):
    """In a thread, since the browser's event loop runs in this one."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, scenario).result()


def holders(settings, tokens):
    async def ask():
        asked = IdentityProvider(Settings(**settings))
        return [await asked.token_holder(token) for token in tokens]

    return run(ask())


def test_a_token_that_is_wrong_in_any_way_names_nobody(provider, settings):
    wrong = [
        signed(provider, exp=time.time() - 60),
        signed(provider, exp=None),
        signed(provider, nbf=time.time() + 600),
        signed(provider, iss=f"{provider.issuer}/other"),
        signed(provider, aud=None),
        signed(provider, sub=None),
        signed(provider, kid="unknown"),
        signed(provider, rsa.generate_private_key(65537, 2048)),
        signed(provider, SECRET, "HS256"),
        signed(provider, algorithm="none"),
        "not.a.token",
    ]
    assert holders(settings, [signed(provider), *wrong]) == [Person("unnamed (7)", ["ward"])] + [None] * len(wrong)


@pytest.mark.parametrize(
    ("claim", "claims", "groups"),
    [
        ("groups", {"groups": "ward"}, ["ward"]),
        ("groups", {"groups": "wardrobe"}, []),
        ("groups", {"groups": [{"name": "ward"}, "canteen", "research"]}, ["research"]),
        ("realm_access.roles", {"realm_access": {"roles": ["research"]}}, ["research"]),
        ("https://example.org/groups", {"https://example.org/groups": ["research"]}, ["research"]),
    ],
)
def test_groups_are_read_as_providers_write_them(provider, settings, claim, claims, groups):
    token = signed(provider, preferred_username="a\x00b\n", **claims)
    assert holders(settings | {"oidc_groups_claim": claim}, [token]) == [Person("ab (7)", groups)]


def test_known_keys_outlast_the_provider_and_without_them_the_cause_is_named(need, settings, monkeypatch, tmp_path):
    monkeypatch.setattr(identity, "_KEYS_FRESH_SECONDS", 0)

    async def scenario():
        asked, token = IdentityProvider(Settings(**settings)), signed(provider)
        before = await asked.token_holder(token)
        provider.process.kill()
        provider.process.wait()
        assert await asked.token_holder(token) == before == Person("unnamed (7)", ["ward"])
        with pytest.raises(ProviderError):
            await IdentityProvider(Settings(**settings)).token_holder(token)

    with providing(need("canaille"), tmp_path, "http://127.0.0.1/") as provider:
        settings = settings | {"oidc_issuer": provider.issuer}
        run(scenario())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"oidc_issuer": "http://login.example.org"}, "https://"),
        ({"oidc_issuer": None}, "set it too"),
        ({"public_url": None}, "PHENOSERVE_PUBLIC_URL"),
        ({"oidc_groups": []}, "PHENOSERVE_OIDC_GROUPS"),
        ({"oidc_groups": [{"group": "ward"}]}, "scope"),
    ],
)
def test_half_a_set_up_is_refused_at_the_start(settings, change, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(**settings | change)
