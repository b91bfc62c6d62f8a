"""Has the real Agno 1.7 write its stores, with scripted models."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import sqlalchemy as sa
from agno.agent import Agent
from agno.memory.v2.db.postgres import PostgresMemoryDb
from agno.memory.v2.db.sqlite import SqliteMemoryDb
from agno.memory.v2.memory import Memory
from agno.memory.v2.schema import UserMemory
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.storage.postgres import PostgresStorage
from agno.storage.sqlite import SqliteStorage

_numbers = count(1)


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{next(_numbers)}", "type": "function", "function": function}


class Scripting:
    """Replaces only a model's requests. A reply is text or a list of calls, and after the script it is an echo."""

    replies = ()
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}

    def saying(self, *replies):
        self.replies = list(replies)
        return self

    def invoke(self, messages, **_):
        return self.replies.pop(0) if self.replies else f"Re: {messages[-1].content}"

    def parse_provider_response(self, response, **_):
        said = {"tool_calls": response} if isinstance(response, list) else {"content": response}
        return ModelResponse(role="assistant", response_usage=self.usage, **said)

    ainvoke = invoke_stream = ainvoke_stream = parse_provider_response_delta = None


@dataclass
class Scripted(Scripting, Model):
    id: str = "old-model"


def add_to_cart(agent: Agent, item: str) -> str:
    """Put an item in the cart."""
    agent.session_state.setdefault("cart", []).append(item)
    return f"Added {item}."


@dataclass
class Old:
    """A database of Agno's. `place` is its path or its URL."""

    place: str
    engine: sa.Engine = field(init=False)

    def __post_init__(self):
        self.is_sqlite = "://" not in self.place
        url = sa.URL.create("sqlite", database=self.place) if self.is_sqlite else sa.make_url(self.place)
        self.engine = sa.create_engine(url if self.is_sqlite else url.set(drivername="postgresql+psycopg"))

    def storage(self, table="chats", **options):
        if self.is_sqlite:  # Agno's SQLite stores ignore a `db_engine`
            return SqliteStorage(table, db_file=self.place, **options)
        return PostgresStorage(table, db_engine=self.engine, **options)

    def memory(self, **options):
        if self.is_sqlite:
            return Memory(db=SqliteMemoryDb("facts", db_file=self.place), **options)
        return Memory(db=PostgresMemoryDb("facts", db_engine=self.engine), **options)

    def agent(self, *replies, table="chats", **options):
        defaults = {
            "name": "shop",
            "model": Scripted().saying(*replies),
            "storage": self.storage(table),
            "instructions": "Old instructions.",
            "add_history_to_messages": True,
            "tools": [add_to_cart],
        }
        return Agent(**defaults | options, telemetry=False, monitoring=False)

    def chat(self, session_id, *messages, table="chats"):
        """Each run is a new agent's, as in a server, so Agno reads the session back in between."""
        for message in messages:
            self.agent(table=table).run(message, session_id=session_id, user_id="ana")

    def remember(self, memory_id, text, user_id="ana", **fields):
        self.memory().add_user_memory(UserMemory(text, memory_id=memory_id, **fields), user_id=user_id)

    def sql(self, statement, **values):
        with self.engine.begin() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("SET LOCAL search_path = ai")
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    @contextmanager
    def editing_runs(self, session_id):
        session = self.storage().read(session_id)
        yield session.memory["runs"]
        self.storage().upsert(session)

    def contents(self):
        if self.is_sqlite:
            return Path(self.place).read_bytes()
        names = sa.inspect(self.engine).get_table_names("ai")
        return {name: self.sql(f"SELECT xmin::text, * FROM {name}") for name in names}
