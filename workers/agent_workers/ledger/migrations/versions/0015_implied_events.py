"""An entry leaves out the events that its records imply, as `ledger/implied_events.py` describes. No rows change.

Release 0.1.0 expects them in `aw_journal.events`. So the table gets another name, and a view that has the old name
writes them out. Nothing of ours uses the view.
"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_PLAIN = "root run started_at finished_at entry effect attempt kind name status worker error child_run_id records"
_COLUMNS = [*_PLAIN.split(), "events"]
_INSERT = f"""
    INSERT INTO aw_journal_entries ({", ".join(_COLUMNS)}) VALUES ({", ".join(f"NEW.{name}" for name in _COLUMNS)});
"""

_IMPLIED_ON_POSTGRESQL = """
    SELECT json_agg(json_build_object(
        'event', CASE WHEN call IS NULL THEN 'ToolCallCompleted' ELSE 'ToolCallStarted' END,
        'created_at', implied_at,
        'tool', CASE WHEN call IS NULL THEN record -> 'tool' ELSE json_build_object(
            'tool_call_id', call -> 'id',
            'tool_name', call #> '{function,name}',
            'tool_args', CAST(call #>> '{function,arguments}' AS json)
        ) END
    ) ORDER BY record_number, call_number)
    FROM json_array_elements(CAST(records AS json)) WITH ORDINALITY AS r(record, record_number)
    LEFT JOIN json_array_elements(record #> '{message,tool_calls}') WITH ORDINALITY AS c(call, call_number)
        ON record ->> 'kind' = 'replied'
    WHERE record ->> 'kind' = 'tool' OR call IS NOT NULL
"""
_IMPLIED_ON_SQLITE = """
    SELECT json_group_array(json_object(
        'event', CASE WHEN call.value IS NULL THEN 'ToolCallCompleted' ELSE 'ToolCallStarted' END,
        'created_at', implied_at,
        'tool', json(CASE WHEN call.value IS NULL THEN json_extract(record.value, '$.tool') ELSE json_object(
            'tool_call_id', json_extract(call.value, '$.id'),
            'tool_name', json_extract(call.value, '$.function.name'),
            'tool_args', json(json_extract(call.value, '$.function.arguments'))
        ) END)
    ))
    FROM json_each(records) AS record
    LEFT JOIN json_each(record.value, '$.message.tool_calls') AS call
        ON json_extract(record.value, '$.kind') = 'replied'
    WHERE json_extract(record.value, '$.kind') = 'tool' OR call.value IS NOT NULL
"""


def upgrade() -> None:
    is_postgresql = op.get_bind().dialect.name == "postgresql"
    if is_postgresql:  # in the order in which a commit locks them
        op.execute("LOCK TABLE aw_runs, aw_journal")
    op.rename_table("aw_journal", "aw_journal_entries")
    op.add_column("aw_journal_entries", sa.Column("implied_at", sa.BigInteger()))
    implied = _IMPLIED_ON_POSTGRESQL if is_postgresql else _IMPLIED_ON_SQLITE
    op.execute(f"""
        CREATE VIEW aw_journal AS SELECT {", ".join(_PLAIN.split())},
            CASE WHEN implied_at IS NULL THEN events ELSE CAST(({implied}) AS text) END AS events
        FROM aw_journal_entries
    """)
    insert = "CREATE TRIGGER aw_journal_insert INSTEAD OF INSERT ON aw_journal FOR EACH ROW"
    if is_postgresql:  # which deletes through such a view by itself
        op.execute(f"""
            CREATE OR REPLACE FUNCTION aw_journal_insert() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {_INSERT} RETURN NEW; END $$
        """)
        op.execute(f"{insert} EXECUTE PROCEDURE aw_journal_insert()")
    else:
        op.execute(f"{insert} BEGIN {_INSERT} END")
        op.execute("""
            CREATE TRIGGER aw_journal_delete INSTEAD OF DELETE ON aw_journal
            BEGIN DELETE FROM aw_journal_entries WHERE root = OLD.root AND entry = OLD.entry; END
        """)
