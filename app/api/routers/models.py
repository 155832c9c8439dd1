"""The routes under `/models`. They answer from the catalog, without a call to Sarvam."""

from fastapi import APIRouter, Response

from app.api.exchange import ApiExchange
from app.api.reference.notation import array, described, record, ref, word
from app.api.replies import JsonReply

router = APIRouter(prefix="/models", tags=["Models"])


@router.get("", openapi_extra=described(record(object=word("list"), data=array(ref("Model")))))
async def list_models(exchange: ApiExchange) -> Response:
    """List the catalog."""
    return JsonReply({"object": "list", "data": exchange.services.catalog.listing()})


@router.get("/{model:path}", openapi_extra=described(ref("Model")))
async def retrieve(model: str, exchange: ApiExchange) -> Response:
    """Describe a model. Its name may hold slashes."""
    return JsonReply(exchange.services.catalog.describe(model))
