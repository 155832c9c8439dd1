"""Reads the parts of a message or of a function's output."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from app.protocol.adjustments import Adjustments
from app.protocol.codec import Json, convert, present_fields, unsupported
from app.protocol.items import Audio, Image, Medium, Part, Text
from app.protocol.reading.limits import MAX_PARTS, check_count

_UNNAMED_FILE = "The attached file:"
_INLINING = "#transform=inline"  # Fireworks' way to ask that a document at an image's URL be read as text
_TEXT_FIELDS = ("type", "text", "logprobs", "annotations")


class File(Text, kw_only=True):
    """A file that is still to be read, with its heading as `text`. What it holds replaces it before any use."""

    url: str
    """A link, a `data:` URL or bare base64."""
    param: str


class _SentImage(Struct):
    image_url: str
    detail: Literal["auto", "low", "high", "original"] = "auto"


class _SentAudio(Struct):
    data: Annotated[str, Meta(min_length=1)]
    format: Literal["wav", "mp3"]


class _SentFile(Struct):
    file_data: str | None = None
    file_url: str | None = None
    filename: Annotated[str, Meta(max_length=1024)] = ""


def read_parts(values: list[Any], path: str, adjustments: Adjustments) -> list[Part]:
    check_count(len(values), MAX_PARTS, "parts", path)
    return [read_part(value, f"{path}[{index}]", adjustments) for index, value in enumerate(values)]


def read_part(value: object, path: str, adjustments: Adjustments) -> Part:
    fields = present_fields(value, path)
    match fields.get("type"):
        case "input_text" | "output_text" | "text":
            known = ("type", "text", "logprobs") if fields.get("annotations") else _TEXT_FIELDS
            adjustments.ignore_unknown(fields, known, path)
            return Text(convert(fields.get("text"), str, f"{path}.text"))
        case "refusal":
            adjustments.ignore_unknown(fields, ("type", "refusal"), path)
            return Text(convert(fields.get("refusal"), str, f"{path}.refusal"))
        case "input_image" | "image_url":
            return _read_image(fields, path, adjustments)
        case "input_audio":
            members = _nested(fields, "input_audio", path, adjustments)
            audio = adjustments.read(members, _SentAudio, f"{path}.input_audio", also=("type",))
            return Audio(audio.data, audio.format)
        case "input_file" | "file":
            return _read_file(_nested(fields, "file", path, adjustments), path, adjustments)
        case kind:
            way_out = "Send text, an image, audio or a file."
            raise unsupported(f"{path}.type", f"the part type {kind!r}", way_out)


def _nested(fields: Json, name: str, path: str, adjustments: Adjustments) -> Json:
    """The chat form of a part has its members one level down."""
    if name not in fields:
        return fields
    adjustments.ignore_unknown(fields, ("type", name), path)
    return present_fields(fields[name], f"{path}.{name}")


def _read_image(fields: Json, path: str, adjustments: Adjustments) -> Image | File:
    if "file_id" in fields:
        raise unsupported(f"{path}.file_id", "an image by file id", "Send it in `image_url`.")
    param = f"{path}.image_url"
    if isinstance(nested := fields.get("image_url"), dict):  # the chat form
        adjustments.ignore_unknown(nested, ("url", "detail"), param)
        fields = fields | {"image_url": nested.get("url"), "detail": nested.get("detail") or fields.get("detail")}
        param += ".url"
    image = adjustments.read(fields, _SentImage, path, also=("type",))
    url = image.image_url.removesuffix(_INLINING)
    asks_for_inlining = len(url) < len(image.image_url)
    if url.startswith("data:application/pdf") or (asks_for_inlining and not url.startswith("data:image/")):
        return File(_UNNAMED_FILE, url=url, param=path)
    if asks_for_inlining:
        adjustments.lenient().field("image_url.transform", "ignored")
    return Image(media_url(url, "image", param), image.detail)


def media_url(url: str, medium: Medium, param: str) -> str:
    """Sarvam takes media inline only. A link to an image is let through, to be fetched."""
    if url.startswith(f"data:{medium}/") or (medium == "image" and is_link(url)):
        return url
    raise unsupported(param, f"this kind of {medium} URL", f"Send it inline, as `data:{medium}/...;base64,`.")


def is_link(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://"))


def _read_file(fields: Json, path: str, adjustments: Adjustments) -> File:
    if "file_data" not in fields and "file_url" not in fields:
        raise unsupported(path, "a file by id", "Send it in `file_data`, as base64, or link to it in `file_url`.")
    sent = adjustments.read(fields, _SentFile, path, also=("type",))
    if sent.file_data and sent.file_url:
        adjustments.field("file_url", "ignored")
    heading = f"The file {sent.filename}:" if sent.filename else _UNNAMED_FILE
    return File(heading, url=sent.file_data or sent.file_url or "", param=path)
