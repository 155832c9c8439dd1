"""Lets the metadata filter find a conversation's turns by the conversation's own metadata."""

import sqlalchemy as sa

from app.protocol.codec import Json
from app.store.audit.tables import conversation_tags
from app.store.search.terms import metadata_tags


def put(connection: sa.Connection, conversation_id: str, metadata: Json) -> None:
    connection.execute(conversation_tags.delete().where(conversation_tags.c.thread_id == conversation_id))
    add(connection, {conversation_id: metadata})


def add(connection: sa.Connection, metadata_by_id: dict[str, Json]) -> None:
    tags = {thread_id: metadata_tags(metadata) for thread_id, metadata in metadata_by_id.items()}
    if rows := [{"thread_id": thread_id, "tag": tag} for thread_id in tags for tag in tags[thread_id]]:
        connection.execute(conversation_tags.insert(), rows)


def has_all(thread_id: sa.ColumnElement[str], tags: list[str]) -> sa.ColumnElement[bool]:
    table = conversation_tags.alias()
    return sa.and_(sa.true(), *(sa.exists().where(table.c.thread_id == thread_id, table.c.tag == tag) for tag in tags))


def having(tags: list[str]) -> sa.Select[str]:
    """The ids of the conversations that have all these tags."""
    thread_id = conversation_tags.c.thread_id
    return sa.select(thread_id).where(conversation_tags.c.tag == tags[0], has_all(thread_id, tags[1:]))
