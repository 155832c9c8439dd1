"""The parts of a running gateway that the routes use."""

from dataclasses import dataclass

from app.api.admission import Admission
from app.audit.service import Audit
from app.auth import Authenticator
from app.chat.service import Chat
from app.responses.conversations import Conversations
from app.responses.service import Responses
from app.store.store import Store
from app.upstream.catalog import Catalog


@dataclass(frozen=True, slots=True)
class Gateway:
    audit: Audit
    admission: Admission
    authenticator: Authenticator
    catalog: Catalog
    chat: Chat
    conversations: Conversations
    responses: Responses
    store: Store
    strict: bool
