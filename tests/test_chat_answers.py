"""An answer shows as the model wrote it."""

import pytest
from markdown_it import MarkdownIt

from tests.support.model_server import answer


@pytest.fixture
def shown(chat, model, load):
    load("Be brief.")

    def as_html(text):
        model.next("generator", answer(text, "b-1"))
        markdown = chat.say("Well?").by("Generator")
        assert chat.state["generator_output"]["final_answer"] == text
        return MarkdownIt("commonmark").enable("strikethrough").render(markdown)

    return as_html


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Use List<String>.", "Use List&lt;String&gt;."),
        ("<!-- note --> and </div>", "&lt;!-- note --&gt; and &lt;/div&gt;"),
        ("2*3*4 is 24", "2*3*4 is 24"),
        ("(a+b)*(c+d)*2**8", "(a+b)*(c+d)*2**8"),
        ("Define __init__ first", "Define __init__ first"),
        ("![x](https://example.com/x.png)", "![x](https://example.com/x.png)"),
        ("It is **Paris**, *surely*.", "It is <strong>Paris</strong>, <em>surely</em>."),
        ("Call `f<T>(2*3*4)`", "Call <code>f&lt;T&gt;(2*3*4)</code>"),
        ("```java\nList<String> a*b*c\n```", "List&lt;String&gt; a*b*c\n</code></pre>"),
        ("```python\nprint(2*3*4)", "print(2*3*4)\n</code></pre>"),
        ("- one\n  ```\n  a<b>", "a&lt;b&gt;\n"),
    ],
)
def test_its_text_is_kept_and_its_formatting_works(shown, text, html):
    page = shown(text)
    assert html in page
    assert "<p><strong>Bullets used</strong></p>" in page


def test_a_pipe_gets_no_escapes(ace, model):
    model.always["generator"] = answer(text := "List<String> and 2*3*4")
    assert ace("ask", "Well?").out.startswith(f"{text}\n")
    assert ace("ask", "Well?", "--json").json["messages"][0] == text
