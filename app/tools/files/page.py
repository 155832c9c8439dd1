"""What the PDF reader's process sends back. The server imports this, and not the reader's libraries."""

from msgspec import Struct


class Page(Struct):
    number: int
    text: str
    image_url: str = ""
    """A picture of the page, if its text is missing, garbled or only a caption."""
    is_garbled: bool = False
