"""One URL means the same to Celery and to our own client, and under `install` so do the app's settings."""

import subprocess
from contextlib import closing

import pytest
import redis
from celery import Celery
from kombu.utils import json
from typer.testing import CliRunner

from agent_core import Agent
from agent_core.testing import ScriptedModel
from agent_workers import Client, Settings, SetupError, Unavailable, install
from agent_workers.celery_app.app import create_node
from agent_workers.celery_app.app_broker import url_of
from agent_workers.cli import create_app
from agent_workers.redis_url import parse_redis_url
from agent_workers.testing import embedded
from agent_workers.transport.broker import Broker
from agent_workers.transport.link import Link
from tests.support.fixtures import needs
from tests.support.sentinel import Configured
from tests.support.services import free_port

AGENT = Agent(name="a", model=ScriptedModel("Hi"))
PASSWORD, ENCODED = "hush@/;+%", "hush%40%2F%3B+%25"


class Guarded(Configured):
    """It wants a password, and has a second port for TLS. Its certificate names 127.0.0.1, and not localhost."""

    def __init__(self):
        self.tls_port = free_port()
        tls = [f"tls-port {self.tls_port}", "tls-cert-file cert.pem", "tls-key-file key.pem", "tls-auth-clients no"]
        super().__init__('save ""', f"user me on >{PASSWORD} +@all ~* &*", *tls, password=PASSWORD)

    def prepare(self):
        super().prepare()
        self.certificate = str(self.folder / "cert.pem")
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *request.split(), *names], cwd=self.folder, check=True, capture_output=True)

    def fill(self, text):
        places = {"plain": f"127.0.0.1:{self.port}", "tls": f"127.0.0.1:{self.tls_port}", "dead": f"127.0.0.1:{DEAD}"}
        return text.format(**places, misnamed=f"localhost:{self.tls_port}", pw=ENCODED, ca=self.certificate)


DEAD = free_port()


@pytest.fixture(scope="module")
def server():
    needs("openssl")
    with Guarded() as started:
        yield started


def login(client):
    about = client.client_info()
    return about["user"], about["db"]


def each_way_in(url):
    node = create_node(Settings(_env_file=None, redis_url=url), [], owns_process=False)
    with node.app as app, app.connection() as connection, closing(Broker(url, 1)) as broker:
        yield lambda: broker.redis
        yield lambda: connection.transport.create_channel(connection.transport).client
        yield lambda: app.backend.client


@pytest.mark.parametrize(
    ("url", "user", "db"),
    [
        ("redis://:{pw}@{plain}", "default", 0),
        ("REDIS://me:{pw}@{plain}/3?socket_timeout=7&socket_connect_timeout=1.5&client_name=x", "me", 3),
        ("redis://me:{pw}@{plain}/?db=2&max_connections=3&health_check_interval=9&protocol=2", "me", 2),
        ("redis://:{pw}@{dead}/1;{plain}", "default", 1),
        ("rediss://:{pw}@{tls}/0?ssl_cert_reqs=CERT_NONE", "default", 0),
        ("rediss://:{pw}@{tls}?ssl_cert_reqs=none", "default", 0),
        ("rediss://me:{pw}@{tls}/1?ssl_ca_certs={ca}", "me", 1),
        ("rediss://:{pw}@{tls}/0?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={ca}", "default", 0),
        ("rediss://:{pw}@{tls}/0?ssl_cert_reqs=optional&ssl_ca_certs={ca}", "default", 0),
        ("rediss://:{pw}@{misnamed}/0?ssl_ca_certs={ca}&ssl_check_hostname=0", "default", 0),
    ],
)
def test_our_client_the_broker_and_the_result_backend_log_in_alike(server, url, user, db):
    assert [login(client()) for client in each_way_in(server.fill(url))] == [(user, db)] * 3


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:{pw}@{tls}/0",
        "rediss://:{pw}@{tls}/0?ssl_cert_reqs=CERT_REQUIRED",
        "rediss://:{pw}@{tls}/0?ssl_check_hostname=false",
        "rediss://:{pw}@{misnamed}/0?ssl_ca_certs={ca}",
    ],
)
def test_all_three_check_the_certificate_unless_told_not_to(server, url):
    for client in each_way_in(server.fill(url)):
        with pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            client().ping()


def test_a_run_goes_through_a_url_in_celerys_spelling(server):
    with embedded(AGENT, redis_url=server.fill("rediss://:{pw}@{tls}/5?ssl_cert_reqs=CERT_NONE")) as client:
        assert client.submit("a", "Hi").result(60).content == "Hi"


def test_a_urls_own_timeouts_win(server):
    for client in each_way_in(server.fill("redis://:{pw}@{plain}?socket_timeout=70&connect_timeout=30")):
        options = client().connection_pool.connection_kwargs
        assert (options["socket_timeout"], options["socket_connect_timeout"]) == (70, 30)


def test_what_celery_reports_of_our_app_holds_no_password():
    url = "sentinel://:hush@127.0.0.1:1/0?master_name=m&sentinel_password=hush"
    with create_node(Settings(_env_file=None, redis_url=url), [], owns_process=False).app as app:
        assert "hush" not in json.dumps(app.connection().info()) + repr(dict(app.conf)) + app.backend.as_uri()


@pytest.mark.parametrize(
    "url",
    [
        "sentinel://:p@a/2;sentinel://:p@[::1]:7/2?master_name=m",
        "sentinel://:p@a:26379/2?master_name=m;sentinel://[::1]:7",
        "sentinel://:p@a/2?master_name=m; sentinel://:p@[::1]:7/2?master_name=m;",
        "sentinel://:p@a;[::1]:7/2?master_name=m",
    ],
)
def test_the_ways_to_list_sentinels_mean_the_same(url):
    parsed = parse_redis_url(url)
    assert (str(parsed), parsed.options["password"]) == ("sentinel://a:26379;[::1]:7/2?master_name=m", "p")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("amqp://:hush@a", "must start with redis://, rediss:// or sentinel://"),
        ("redis+cluster://:hush@a", "Redis Cluster isn't supported"),
        ("rediscluster://a", "Redis Cluster isn't supported"),
        ("sentinel://:hush@a/0", "needs the master's name"),
        ("sentinel://a/0;sentinel://b/1?master_name=m", "different passwords, databases or options"),
        ("sentinel://a;redis://b:1?master_name=m", "isn't followed by sentinel://"),
        ("sentinel://a?master_name=m&sentinel_password=a;hush", "Percent-encode"),
        ("sentinel://a?master_name=m&sentinel_password=a&hush=b", "an unknown option\\."),
        ("redis://:hush;hush@a", "Percent-encode|can't be read"),
        ("redis://:hush@a?master_name=m", "must start with sentinel://"),
        ("redis://:hush@a?ssl_cert_reqs=none", "must start with rediss://"),
        ("redis://a:hush", "can't be read"),
        ("redis://a/hush", "wrong db"),
        ("redis://a?socket_timeout=0", "wrong socket_timeout"),
        ("redis://a?sockt_timeout=1", "unknown option 'sockt_timeout'"),
        ("rediss://a?ssl_cert_reqs=hush", "required, optional or none"),
        ("rediss://a?ssl_check_hostname=ture", "true or false"),
    ],
)
def test_a_mistaken_url_is_refused_with_its_cause_and_no_password(url, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        Client(database_url="sqlite://", redis_url=url)
    assert "hush" not in str(refusal.value)


def app_with(server, conf):
    def filled(value):
        if isinstance(value, dict):
            return {name: filled(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return server.fill(value) if isinstance(value, str) and value != PASSWORD else value

    app = Celery(set_as_current=False)
    app.conf.update(filled(conf))
    return app


@pytest.mark.parametrize(
    "conf",
    [
        {"broker_url": "redis://{plain}/1", "broker_password": PASSWORD},
        {"broker_url": "redis://{plain}", "broker_user": "me", "broker_password": PASSWORD, "broker_vhost": "4"},
        {"broker_url": "redis://me:{pw}@{plain}/2", "broker_password": "overruled"},
        {"broker_url": "redis://:{pw}@{tls}", "broker_use_ssl": {"ssl_cert_reqs": "none"}},
        {"broker_url": "rediss://:{pw}@{tls}", "broker_use_ssl": {"ssl_cert_reqs": 2, "ssl_ca_certs": "{ca}"}},
        {"broker_url": "rediss://:{pw}@{tls}/0?ssl_cert_reqs=CERT_NONE"},
        {"broker_read_url": "redis://me:{pw}@{plain}/3", "broker_write_url": "redis://me:{pw}@{plain}/3"},
        {"broker_url": ["redis://:{pw}@{dead}/3", "redis://:{pw}@{plain}/3"]},
    ],
)
def test_under_install_we_log_in_as_the_app_does(server, conf):
    with app_with(server, conf) as app, app.connection() as theirs, closing(Broker(Link(url_of(app)), 1)) as ours:
        assert login(ours.redis) == login(theirs.default_channel.client)


def test_under_install_a_bare_rediss_is_still_checked_though_kombu_checks_nothing(server):
    with app_with(server, {"broker_url": "rediss://:{pw}@{tls}"}) as app, pytest.raises(Unavailable, match="VERIFY"):
        Broker(Link(url_of(app)), 1).check()


def test_install_refuses_a_clusters_url():
    with pytest.raises(SetupError, match="Redis Cluster isn't supported"):
        install(Celery(broker="rediscluster://127.0.0.1:1", set_as_current=False), [AGENT])


@pytest.mark.parametrize("db", [0, 1])
def test_a_clusters_node_is_refused_by_worker_client_and_doctor(db, tmp_path):
    with Configured("cluster-enabled yes", f"cluster-port {free_port()}") as node:
        urls = {"database_url": f"sqlite:///{tmp_path}/ledger.db", "redis_url": f"redis://127.0.0.1:{node.port}/{db}"}
        with pytest.raises(SetupError, match="Redis Cluster isn't supported"), embedded(AGENT, **urls):
            pass
        with Client(**urls) as client:
            with pytest.raises(SetupError, match="Redis Cluster isn't supported"):
                client.submit("a", "Hi")
            assert not client.list()
        env = {f"AGENT_WORKERS_{name.upper()}": url for name, url in urls.items()}
        doctor = CliRunner().invoke(create_app(), ["doctor"], env=env)
        assert (doctor.exit_code, "Redis Cluster isn't supported" in doctor.stdout) == (1, True)
