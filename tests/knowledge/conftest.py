from functools import partial

import pytest

from agent_core.knowledge.embedders import FastEmbedEmbedder
from agent_core.knowledge.lancedb import LanceDb
from agent_core.knowledge.pgvector import PgVector
from tests.knowledge.fakes import WordEmbedder
from tests.support.fixtures import unavailable


@pytest.fixture(params=["lancedb", "pgvector"])
def open_store(request, tmp_path):
    """Each call gives another handle on the same store, as another process would have."""
    if request.param == "lancedb":
        return partial(LanceDb, table_name="docs", uri=tmp_path / "store", embedder=WordEmbedder())
    url = request.getfixturevalue("pgvector_url")
    return partial(PgVector, table_name="docs", db_url=url, embedder=WordEmbedder())


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs" / "more").mkdir(parents=True)
    return tmp_path / "docs"


@pytest.fixture
def lance(tmp_path):
    """For tests about files, where one store is as good as the other."""
    return LanceDb(table_name="docs", uri=tmp_path / "store", embedder=WordEmbedder())


@pytest.fixture(scope="session")
def local_embedder():
    embedder = FastEmbedEmbedder()
    try:
        embedder.get_embedding("ready")
    except (OSError, ValueError) as error:
        unavailable(f"{embedder.id} couldn't be downloaded: {error}")
    return embedder
