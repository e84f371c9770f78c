"""From bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re

from ace_agent.training.data.tables import DataError

# Pieces of UTF-8, or whole words of another script: Windows-1252 would garble both.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}|[\x80-\xff]{5}")


def decoded(data: bytes) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(encoding, "replace") + "\0"
        if encoding == "utf-8" and not _NOT_WESTERN.search(data):
            text = data.decode("cp1252", "replace").replace("\ufffd", "\0")
    # Files that were joined end to end have a byte order mark at each joint.
    text = with_plain_newlines(text).lstrip("\ufeff").replace("\n\ufeff", "\n")
    if (bad := text.find("\0")) >= 0:
        problem = "binary data or an unknown encoding; save the file as UTF-8 text or .xlsx"
        raise DataError(line_at(text, bad), problem)
    return text


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, position: int) -> str:
    return "line " + str(1 + text.count("\n", 0, position))


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"([^\0]\0){2}|(\0[^\0]){2}", data):
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"
