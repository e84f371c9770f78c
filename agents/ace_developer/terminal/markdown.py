"""A model's Markdown at a terminal, with none of its text lost."""

from markdown_it import MarkdownIt
from rich.markdown import Markdown


def formatted(text: str) -> Markdown:
    """Rich's own parser drops `<T>`, `[1]: a.txt`, an image's address and the `__` of a name."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = parser.disable(["reference", "image"]).parse(text)
    for block in markdown.parsed:
        for token in block.children or []:
            if token.tag in ("em", "strong") and "_" in token.markup:
                token.type, token.content = "text", token.markup
    return markdown
