"""Files in a message: text joins the question, and images and PDFs go to the model as they are."""

from google.genai import types

from ace_agent.base.text import fenced, one_line
from ace_agent.errors import InputError
from ace_agent.schemas.text import ATTACHMENT
from ace_agent.text_files import LineError, decode, with_plain_newlines

MAX_FILES, MAX_BYTES = 10, 20_000_000  # in one message
_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def read_files(parts: list[types.Part]) -> list[str]:
    """The text of each file, or a mark in its place if it is among `media_in`."""
    if any(part.file_data for part in parts):
        raise InputError("A link to a file is not followed. Attach the file itself.")
    files = [part.inline_data for part in parts if part.inline_data]
    if len(files) > MAX_FILES or sum(len(file.data or b"") for file in files) > MAX_BYTES:
        limit = f"{MAX_FILES} files and {MAX_BYTES // 1_000_000} MB"
        raise InputError(f"The attachments are too many or too large: the limit is {limit}.")
    return list(map(_text_of, files))


def has_files(content: types.Content | None) -> bool:
    return any(part.inline_data for part in (content.parts if content else None) or [])


def media_in(content: types.Content | None) -> list[types.Part]:
    """Without their names, which Gemini's API refuses."""
    files = (part.inline_data for part in (content.parts if content else None) or [])
    return [
        types.Part.from_bytes(data=file.data, mime_type=_type_of(file))
        for file in files
        if file and file.data and _type_of(file) in _MEDIA
    ]


def _text_of(file: types.Blob) -> str:
    name = one_line(file.display_name or "attachment", 80)
    if not file.data:
        raise InputError(f"The file {name} is empty.")
    if _type_of(file) in _MEDIA:
        return f"{ATTACHMENT}{_type_of(file)}]"
    # Browsers give no type for most source files, so the bytes decide.
    try:
        text = with_plain_newlines(decode(file.data, from_spreadsheet=True))
    except LineError:
        raise InputError(
            f"The file {name} cannot be read. Attach text in UTF-8, a PDF, or an image in PNG, "
            "JPEG, GIF or WebP."
        ) from None
    return f"File {name}:\n{fenced(text.rstrip(), '')}"


def _type_of(file: types.Blob) -> str:
    return (file.mime_type or "").partition(";")[0].strip().lower().replace("/jpg", "/jpeg")
