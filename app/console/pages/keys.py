"""The page where an admin makes and revokes keys."""

from typing import get_args

from fastapi import Response

from app.audit.times import read_time
from app.console.page_context import PageContext, SignedIn
from app.console.rendering import link, redirect
from app.errors import Forbidden, InvalidRequest, NotFound, SetupError
from app.protocol.codec import invalid
from app.protocol.usage import KeyRole
from app.store.keys import new_key

ROLES: tuple[KeyRole, ...] = get_args(KeyRole)


async def keys(context: SignedIn) -> Response:
    _require_admin(context)
    made = problem = None
    if context.request.method == "POST":
        try:
            made = await _make(context)
        except (SetupError, InvalidRequest) as error:
            problem = str(error)
    return await context.page(
        "keys.html",
        keys=await context.services.store.keys.entries(),
        roles=ROLES,
        made=made,
        problem=problem,
        typed=context.form if problem else {},
    )


async def revoke(key_id: str, context: SignedIn) -> Response:
    """GET asks first, and POST revokes."""
    _require_admin(context)
    store = context.services.store
    if not (key := next((key for key in await store.keys.entries() if key.id == key_id), None)):
        raise NotFound("There is no such key.")
    if context.request.method != "POST":
        return await context.page("revoke.html", key=key)
    await store.keys.revoke(key.id, context.auditor.key_id)
    return redirect(link("/keys"))


async def _make(context: PageContext) -> str:
    project, role, label, expires = (
        context.form.get(name, "").strip() for name in ("project", "role", "label", "expires")
    )
    if role not in ROLES:
        raise invalid("role", f"expected one of {', '.join(ROLES)}")
    key, expires_at = new_key(), read_time(expires or None, "expires", context.zone, is_end=True)
    await context.services.store.keys.add(key, project, role, context.auditor.key_id, label, expires_at)
    return key


def _require_admin(context: PageContext) -> None:
    if context.auditor.role != "admin":
        raise Forbidden("Only an admin key can manage keys. Make one with `smriti keys create --role admin`.")
