"""The routes that list models. They answer from the catalog, without a call to Sarvam."""

from fastapi import APIRouter, Response

from app.api.exchange import ApiExchange
from app.api.reference.notation import array, described, record, ref, word
from app.api.replies import JsonReply
from app.protocol.codec import Json
from app.upstream.catalog import Model

router = APIRouter(tags=["Models"])

_ACCOUNT_MODELS = record(models=array({"type": "object"}), nextPageToken=str, totalSize=int)


@router.get("/models", openapi_extra=described(record(object=word("list"), data=array(ref("Model")))))
async def list_models(exchange: ApiExchange) -> Response:
    """List the catalog and the aliases."""
    names = exchange.services.upstream.catalog.names(exchange.caller.project)
    return JsonReply({"object": "list", "data": [_wire(name, model) for name, model in names.items()]})


@router.get("/models/{model:path}", openapi_extra=described(ref("Model")))
async def retrieve(model: str, exchange: ApiExchange) -> Response:
    """Describe a model, or its stand-in. Its name may hold slashes."""
    catalog, project = exchange.services.upstream.catalog, exchange.caller.project
    found = catalog.named(model, project)
    if found is None or found.withdrawn:
        found = next(iter(catalog.resolution(model, project, exchange.services.upstream.stand_ins).stand_ins), None)
    if found is None:
        raise catalog.unavailable(model, f"The model {model!r} is not among those that Sarvam is known to offer.")
    return JsonReply(_wire(model, found))


@router.get("/accounts/{account}/models", openapi_extra=described(_ACCOUNT_MODELS))
async def list_for_account(account: str, exchange: ApiExchange) -> Response:
    """List the models whose ids begin `accounts/{account}/models/`, as Fireworks' account API does."""
    names = exchange.services.upstream.catalog.names(exchange.caller.project)
    prefix = f"accounts/{account}/models/"
    models = [_account_wire(name, model) for name, model in names.items() if name.startswith(prefix)]
    return JsonReply({"models": models, "nextPageToken": "", "totalSize": len(models)})


def _wire(name: str, model: Model) -> Json:
    entry = {
        "id": name,
        "object": "model",
        "owned_by": model.upstream or "sarvam",
        "created": 0,
        "kind": _kind(model),
        "supports_chat": not model.embeds,
        "supports_image_input": "image" in model.media,
        "supports_tools": not model.embeds,
        "sarvam_model": model.id,
    }
    return entry | {"context_length": model.context} if model.context else entry


def _account_wire(name: str, model: Model) -> Json:
    entry = {
        "name": name,
        "displayName": model.id,
        "state": "READY",
        "kind": _kind(model),
        "supportsServerless": True,
        "supportsImageInput": "image" in model.media,
        "supportsTools": not model.embeds,
    }
    return entry | {"contextLength": model.context} if model.context else entry


def _kind(model: Model) -> str:
    return "EMBEDDING_MODEL" if model.embeds else "HF_BASE_MODEL"
