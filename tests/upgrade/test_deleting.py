"""What one release has stored is kept by the other's `prune`, and removed by today's `forget_user`."""

import os

import pytest
import redis

from tests.celery.support import ask
from tests.support import forkserver
from tests.support.waiting import wait_until
from tests.upgrade.deployment import NEW, OLD, PATIENCE
from tests.upgrade.test_rollout import stop

PICTURE = os.urandom(1000).hex()


def prune(site, release):
    wait_until(lambda: not site.sql("select id from aw_steps"), PATIENCE)
    site.sql("update aw_runs set updated_at = 0")
    command = [release.python, "-m", "agent_workers", "runs", "prune", "--older-than", "1d"]
    forkserver.output_of(command, env=site._env(release), cwd=site.folder, preload=release.preload)
    assert site.sql("select id from aw_runs") == []


def test_an_old_prune_keeps_the_only_copy_of_a_sessions_media(deploy):
    with deploy() as site:
        old, new, worker = site.caller(OLD), site.caller(NEW), site.worker(NEW)
        old.submit("shown", "Look", agent="chat", session_id="album", image=PICTURE)
        assert old.answer("shown").endswith(PICTURE)
        assert site.sql("select holder from aw_sessions_media") == [("album",)]
        prune(site, OLD)
        assert new.images("album") == [PICTURE]
        if site.database_url.startswith("postgresql"):
            assert old.images("album") == [PICTURE]

        stop(worker)
        site.worker(OLD)
        old.submit("again", "Again", agent="chat", session_id="album")
        assert old.answer("again").endswith(PICTURE)
        assert old.images("album") == [PICTURE]
        old.delete_session("album")
        assert site.sql("select digest from aw_media union all select digest from aw_sessions_media") == []


@pytest.mark.parametrize("pruned_by", [None, OLD, NEW], ids=str)
def test_results_that_an_old_worker_stored_are_deleted(deploy, pruned_by):
    with deploy() as site, redis.Redis.from_url(site.redis.url) as server:
        worker = site.worker(OLD)
        for _ in range(1 if pruned_by is OLD else 2):  # an old prune forgets a second task that had the same key
            ask(site.producer, "chat", message="a-secret", user_id="ann", idempotency_key="k").delay().get(PATIENCE)
        if pruned_by:
            prune(site, pruned_by)
        wait_until(lambda: not site.sql("select id from aw_steps"), PATIENCE)
        stop(worker)

        results = server.keys("celery-task-meta-*")
        assert {b"a-secret" in server.get(key) for key in results} == {True}
        site.caller(NEW).forget_user("ann")
        assert {b"a-secret" in server.get(key) for key in results} == {False}
        assert server.keys("aw:events:*") == []
