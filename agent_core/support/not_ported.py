"""What to use instead of the names that Agno programs have and we don't. docs/porting.md lists the same."""

from __future__ import annotations

_INSTEAD = {
    "Agent": {
        "rename_session auto_rename_session": "Set session_name, which the next run stores with its session.",
        "images videos audio get_images get_videos get_audio": "Read the response's images, videos and audio.",
        "add_image add_video add_audio": "Return the Image, Video or Audio from the tool.",
        "run_messages": "Read run_response.messages.",
        "read_from_storage write_to_storage": "Each run reads and writes its session. See also load_session().",
        "get_relevant_docs_from_knowledge": "Call knowledge.search(query).",
        "team_session_state": "Members share team_data.",
    },
    "Memory": {
        "create_user_memories acreate_user_memories update_memory_task": "Run an agent with enable_user_memories.",
        "create_session_summary acreate_session_summary": "Run an agent with enable_session_summaries.",
        "messages get_messages get_messages_for_session": "Call the agent's get_messages_for_session().",
    },
}


def missing_attribute(instance: object, kind: str, name: str) -> object:
    """The body of a `__getattr__`: it raises `AttributeError`, with what to use instead."""
    if hasattr(type(instance), name):
        # A property raised AttributeError, which Python has discarded. Reading it again raises the real cause.
        return object.__getattribute__(instance, name)
    hints = [hint for names, hint in _INSTEAD[kind].items() if name in names.split()]
    raise AttributeError(" ".join([f"{kind!r} object has no attribute {name!r}.", *hints]))
