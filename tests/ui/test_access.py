"""Who gets to see and do what."""

from contextlib import contextmanager

import pytest
from starlette.testclient import TestClient

from agent_core import RunStatus
from agent_workers.settings import Settings
from agent_workers.ui import signin
from agent_workers.ui.app import create_app
from tests.ui.support import words


@pytest.fixture
def replica(site):
    @contextmanager
    def start(address="http://127.0.0.1", cookies=None, root_path="", **settings):
        app = create_app(Settings(_env_file=None, **site.urls | settings))
        with TestClient(app, address, cookies=cookies, root_path=root_path, client=("127.0.0.1", 1)) as http:
            yield http

    return start


@pytest.mark.parametrize("path", ["/ui", "/ui/inbox", "/ui/try", "/ui/runs/any"])
def test_a_stranger_is_sent_to_sign_in(http, path):
    http.cookies.clear()
    assert http.get(path).url.path == "/ui/sign-in"


def test_a_wrong_key_is_refused_and_not_repeated(http):
    http.cookies.clear()
    response = http.post("/ui/sign-in", data={"key": "güessed-key"})
    assert (response.status_code, dict(http.cookies)) == (403, {})
    assert "That API key is wrong" in response.text
    assert "essed-key" not in response.text


def test_the_cookie_holds_no_key_and_is_no_use_to_the_api(http, tenant):
    cookie = http.post("/ui/sign-in", data={"key": f" {tenant.key}\n"}, follow_redirects=False).headers["set-cookie"]
    assert tenant.key not in cookie
    assert {"HttpOnly", "SameSite=lax", "Path=/ui"} <= set(cookie.split("; "))
    (cookie_value,) = http.cookies.values()
    assert http.get("/v1/runs", headers={"Authorization": f"Bearer {cookie_value}"}).status_code == 401


def test_any_replica_takes_the_cookie_until_its_key_is_taken_away(http, tenant, replica):
    with replica(cookies=dict(http.cookies), api_keys={tenant.name: ["new", tenant.key]}) as other:
        assert other.get("/ui").url.path == "/ui"
    with replica(cookies=dict(http.cookies), api_keys={tenant.name: "new"}) as other:
        assert other.get("/ui").url.path == "/ui/sign-in"


def test_a_cookie_expires_and_cannot_be_prolonged(http, tenant):
    (name,) = http.cookies
    expiry, signature = http.cookies[name].split(".")
    http.cookies.clear()
    for cookie_value in (f"{int(expiry) + 1}.{signature}", signin._signed_cookie(tenant.key, "1000"), "nonsense"):
        assert http.get("/ui", headers={"Cookie": f"{name}={cookie_value}"}, follow_redirects=False).status_code == 303


def test_signing_out_ends_the_visit(http):
    http.post("/ui/sign-out")
    assert http.get("/ui").url.path == "/ui/sign-in"
    assert http.post("/ui/try", data={"agent": "echo", "message": "Hi"}).status_code == 403


@pytest.mark.parametrize("wanted", ["https://elsewhere.invalid/ui", "//elsewhere.invalid", "/ui/../v1/runs"])
def test_signing_in_leads_only_to_these_pages(http, tenant, wanted):
    response = http.post("/ui/sign-in", data={"key": tenant.key, "next": wanted}, follow_redirects=False)
    assert response.headers["location"] == "/ui"


def test_a_tenant_neither_sees_nor_steers_the_runs_of_another(site, client, http):
    run = client.submit("refunder", "A private matter")
    run.result()
    assert "A private matter" in http.get("/ui/inbox").text

    http.post("/ui/sign-in", data={"key": site.unused.pop()[1]})
    for path in ("/ui", "/ui/inbox", f"/ui?session={run.session_id}"):
        assert "A private matter" not in http.get(path).text
    assert http.get(f"/ui/runs/{run.run_id}").status_code == 404
    for action in ("answer", "send", "cancel", "retry"):
        assert http.post(f"/ui/{action}", data={"run": run.run_id}).status_code == 404
    assert run.status() is RunStatus.paused


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_no_form_is_taken_from_another_origin(http, tenant, client, headers):
    form = {"key": tenant.key, "agent": "echo", "message": "Hi"}
    for action in ("try", "answer", "send", "cancel", "retry", "sign-in", "sign-out"):
        assert http.post(f"/ui/{action}", data=form, headers=headers).status_code == 403
    assert client.list() == []


def test_pages_and_errors_carry_a_strict_policy(http):
    for path in ("/ui", "/ui/sign-in", "/ui/runs/missing"):
        headers = http.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


def test_without_keys_it_serves_localhost_alone_with_no_sign_in(replica):
    with replica() as http:
        assert http.get("/ui/sign-in").url.path == "/ui"
        assert "Sign out" not in http.get("/ui").text
        assert http.get("/ui", headers={"Host": "elsewhere.invalid"}).status_code == 403


def test_behind_a_proxy_links_keep_its_path_and_the_cookie_needs_tls(replica):
    with replica("https://127.0.0.1", root_path="/agents", api_keys={"shop": "key"}) as http:
        wanted = http.get("/agents/ui/inbox").url.params["next"]
        response = http.post("/agents/ui/sign-in", data={"key": "key", "next": wanted})
        assert response.url.path == "/agents/ui/inbox"
        assert 'href="/agents/ui/assets/page.css"' in response.text
        assert "Secure" in response.history[0].headers["set-cookie"]


def test_a_database_that_is_away_is_reported_without_its_address(replica, tmp_path):
    with replica(database_url=f"sqlite:///{tmp_path}") as http:
        response = http.get("/ui")
    assert response.status_code == 503
    assert "can't reach its database" in words(response)
    assert str(tmp_path) not in response.text


def test_the_page_is_not_part_of_the_api(http):
    assert not [path for path in http.get("/openapi.json").json()["paths"] if path.startswith("/ui")]
