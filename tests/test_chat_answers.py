"""An answer shows as the model wrote it."""

import pytest
from markdown_it import MarkdownIt

from tests.support.model_server import Http, answer


@pytest.fixture
def shown(chat, model, load):
    load("Be brief.")

    def as_html(text):
        model.next("generator", answer(text, "b-1"))
        markdown = chat.watch("Well?").by("Generator")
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
        ("**N**orth, **Step 1**(easy)", "<strong>N</strong>orth, <strong>Step 1</strong>(easy)"),
        ("答えは**東京**です", "答えは<strong>東京</strong>です"),
        ("**2*3*4 in List<T>**", "<strong>2*3*4 in List&lt;T&gt;</strong>"),
        ("* one\n* *two*", "<li><em>two</em></li>"),
        ("π*δ*λ", "π*δ*λ"),
        ("src/*/*.py, *.md and a/*.txt", "src/*/*.py, *.md and a/*.txt"),
        (r"C:\Users\<name>", r"C:\Users\&lt;name&gt;"),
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


def test_a_program_gets_no_escapes(ace, chat, model):
    model.always["generator"] = answer(text := "List<String> and 2*3*4")
    assert chat.say("Well?").by("Generator") == text
    assert ace("ask", "Well?").out.startswith(f"{text}\n")
    assert ace("ask", "Well?", "--json").json["messages"][0] == text


@pytest.mark.parametrize("message", ["Hello", " "])
def test_the_web_ui_gets_an_error_once(chat, model, message):
    model.always["generator"] = Http(400)
    reply = chat.watch(message)
    assert reply.error
    assert reply.messages == []
