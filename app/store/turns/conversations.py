"""A conversation is a thread with a head. Its metadata is content, so it lives with the other payloads."""

import sqlalchemy as sa

from app.errors import Conflict
from app.protocol.response import Conversation
from app.store.erasure import ordering
from app.store.erasure.erase import scrub_contents
from app.store.payloads import metadata_of, metadata_row
from app.store.schema import contents, is_row, row_key, threads
from app.store.search import conversation_tags

_LIVE = is_row(threads) & ~threads.c.erased
_ONE = (
    sa.select(threads.c.created_at, threads.c.head_id, contents.c.options)
    .join_from(threads, contents, contents.c.turn_id == threads.c.id)
    .where(_LIVE)
    .order_by(contents.c.sequence.desc())
    .limit(1)
)


def create(connection: sa.Connection, project: str, conversation: Conversation, began_at: float) -> None:
    _, is_covered = ordering.begin_save(connection, [ordering.Origin(project, conversation.id, (), began_at)])
    if is_covered:
        raise Conflict("The project was erased while this call ran.")
    now = conversation.created_at
    connection.execute(threads.insert().values(project=project, id=conversation.id, created_at=now, last_active_at=now))
    connection.execute(contents.insert(), metadata_row(conversation.id, conversation.metadata))
    conversation_tags.put(connection, conversation.id, conversation.metadata)


def one(connection: sa.Connection, project: str, conversation_id: str) -> Conversation | None:
    if (row := connection.execute(_ONE, row_key(project, conversation_id)).first()) is None:
        return None
    return Conversation(conversation_id, row.created_at, metadata_of(row) or {}, row.head_id)


def update(connection: sa.Connection, project: str, conversation: Conversation) -> bool:
    lock = sa.select(threads.c.id).where(_LIVE).with_for_update()
    if not connection.scalar(lock, row_key(project, conversation.id)):
        return False
    scrub_contents(connection, [conversation.id])
    connection.execute(contents.insert(), metadata_row(conversation.id, conversation.metadata))
    conversation_tags.put(connection, conversation.id, conversation.metadata)
    return True
