"""Made-up files in the shapes of well-known data sets: how they are read, shown and scored."""

import json
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ace_agent
from ace_agent.metrics import load_metric
from ace_agent.metrics.answer_keys import score_with_key
from ace_agent.training.data import parquet_files, read_cases
from tests.support.model_server import answer
from tests.support.processes import ROOT

CASES = ROOT / "tests/fixtures/cases"
FRUIT = "Which is a fruit?"
ASKED = f"{FRUIT}\nA. slate\nB. plum\nC. tin\nD. oak"
TEXTS = ["slate", "plum", "tin", "oak"]
LETTERED = [{"label": letter, "text": text} for letter, text in zip("ABCD", TEXTS, strict=True)]


@pytest.fixture
def file(tmp_path):
    """Writes CSV text, a JSON object, a list as JSON Lines, or a table as Parquet."""

    def write(content):
        if isinstance(content, pa.Table):
            pq.write_table(content, path := tmp_path / "cases.parquet", row_group_size=100)
        elif isinstance(content, str):
            (path := tmp_path / "cases.csv").write_text(content, "utf-8")
        else:
            records = content if isinstance(content, list) else [content]
            (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, records)))
        return path

    return write


@pytest.fixture
def shown(ace):
    def show(path, *flags):
        result = ace("data", "show", path, "--json", *flags)
        assert result.code == 0, result.err
        return [tuple(json.loads(line).values()) for line in result.out.splitlines()]

    return show


@pytest.fixture
def evaluated(ace, model):
    """Runs `ace eval` on a model that gives these replies in turn."""

    def evaluate(path, replies, *flags):
        model.next("generator", *map(answer, replies))
        return ace("eval", path, "--json", "--no-cache", "--concurrency", 1, *flags)

    return evaluate


def accuracy(result):
    return result.json["arms"]["playbook"]["accuracy"]


def chat(*texts, keys=("role", "content"), sides=("user", "assistant")):
    return [{keys[0]: sides[n % 2], keys[1]: text} for n, text in enumerate(texts)]


def with_classes(table, **names):
    features = {column: {"names": of, "_type": "ClassLabel"} for column, of in names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.table(table).replace_schema_metadata(metadata)


@pytest.mark.parametrize(
    ("name", "replies", "flags", "score"),
    [
        ("worked-answers.jsonl", ["24", "1,500 kg"], [], 1),
        ("worked-answers.jsonl", ["6", "1500"], [], 0.5),
        ("any-of-answers.jsonl", ["Quicksilver.", "Loire"], [], 1),
        ("any-of-answers.jsonl", ["It is quicksilver", "Seine"], ["--metric", "contains"], 0.5),
        ("any-of-answers.jsonl", ["mercury, quicksilver", "the Loire"], ["--metric", "list"], 0.75),
        ("any-of-answers.jsonl", ["mercury, quicksilver", "Loire, Seine"], [], 0.5),
        ("assertions.csv", ["The Billing team", "The returns team"], [], 0.5),
        ("lettered-choices.json", ["B", "tin"], ["--metric", "exact"], 1),
        ("total-row.csv", ["120", "45"], [], 1),
        ("trailing-minus.csv", ["-320.75"], ["--metric", "numeric"], 1),
        ("trailing-minus.csv", ["320.75"], ["--metric", "numeric"], 0),
    ],
)
def test_replies_are_scored_as_the_file_means(evaluated, name, replies, flags, score):
    assert accuracy(evaluated(CASES / name, replies, *flags)) == score


def test_instructions_and_chats_become_cases(shown):
    assert shown(CASES / "instruction-input-output.json") == [
        ("Give the plural.\n\nmouse", "mice"),
        ("Give the French word.\n\nmouse", "souris"),
    ]
    first = ("Name the team.\n\nMy card was charged twice.", "billing")
    assert shown(CASES / "chat-input-ideal.jsonl") == [first]
    for flags in ([], ["--question-column", "messages"], ["--answer-column", "messages"]):
        cases = shown(CASES / "chat-messages.jsonl", *flags)
        assert cases == [first, ("The coat is too small.", "returns")]


CHOICE_SHAPES = {
    "index": {"question": FRUIT, "subject": "food", "choices": TEXTS, "answer": 1},
    "letter and topic": {"question": FRUIT, "options": TEXTS, "answer": "B", "category": "food"},
    "stem": {"question": {"stem": FRUIT, "choices": LETTERED}, "answerKey": "B"},
    "two lists": {
        "question": FRUIT,
        "choices": {"text": TEXTS, "label": list("ABCD")},
        "answerKey": "B",
    },
    "by letter": {
        "question": FRUIT,
        "options": dict(zip("ABCD", TEXTS, strict=True)),
        "label": "B",
    },
    "endings": {"ctx": FRUIT, "endings": TEXTS, "label": "1"},
    "columns": f"Question,A,B,C,D,Answer\n{FRUIT},slate,plum,tin,oak,B",
    "numbered": f"question,option1,option2,option3,option4,answer\n{FRUIT},slate,plum,tin,oak,2",
    "no header": f"{FRUIT},slate,plum,tin,oak,B",
    "numpy": f"question,choices,answer\n{FRUIT},['slate' 'plum' 'tin' 'oak'],1",
    "parquet": with_classes(
        {"question": [FRUIT], "choices": [TEXTS], "answer": [1]}, answer=list("ABCD")
    ),
}
SHAPES = {name: (content, ASKED, "B") for name, content in CHOICE_SHAPES.items()} | {
    "numbers as choices": (
        {"question": "q", "choices": ["1", "2"], "answer": 1},
        "q\nA. 1\nB. 2",
        "B",
    ),
    "math": ({"problem": "q", "solution": r"So \boxed{7}.", "answer": "7"}, "q", "7"),
    "boxed": ({"problem": "q", "solution": r"So $\boxed{\frac{1}{2}}$."}, "q", r"\frac{1}{2}"),
    "twin columns": ({"problem": "q", "question": "q", "text": "q", "answer": 7}, "q", "7"),
    "trivia": (
        {"Data": [{"Question": "q", "Answer": {"Aliases": ["Hg", "tin"], "Value": "tin"}}]},
        *("q", "tin", ["Hg"]),
    ),
    "spans": (
        pa.Table.from_pylist(
            [{"context": "c", "question": "q", "answers": {"text": [*"aab"], "answer_start": [0]}}]
        ),
        *("c\n\nq", "a", ["b"]),
    ),
    "paragraphs": (
        {
            "data": [
                {
                    "paragraphs": [
                        {
                            "context": "c",
                            "qas": [
                                {"question": "q", "answers": [{"text": "a", "answer_start": 0}]},
                                {"question": "r", "answers": [], "is_impossible": True},
                            ],
                        }
                    ]
                }
            ]
        },
        *("c\n\nq", "a"),
    ),
    "best answer": (
        "Category,Question,Best Answer,Correct Answers,Incorrect Answers\nLaw,q,a,a; b,c",
        *("q", "a", ["b"]),
    ),
    "list in a cell": ("question,answer\nq,\"['a', 'b']\"", "q", "a", ["b"]),
    "ideals": ({"input": chat("q"), "ideal": ["a", "b"]}, "q", "a", ["b"]),
    "alpaca": ({"instruction": "i", "input": "", "output": "a", "text": "i a"}, "i", "a"),
    "dolly": (
        {"instruction": "i", "context": "c", "response": "a", "category": "t"},
        "c\n\ni",
        "a",
    ),
    "sharegpt": (
        {"id": 1, "conversations": chat(*"qarb", keys=("from", "value"), sides=("human", "gpt"))},
        *("r", "b", [["q", "a"]]),
    ),
    "chat with a topic": ({"prompt": "q", "messages": chat("q", "a"), "category": "t"}, "q", "a"),
    "parts": ({"messages": chat([{"type": "text", "text": "q"}], "a"), "tools": [{}]}, "q", "a"),
    "one variable": ("phrase,__description,__expected\nq,d,At 10:30", "q", "At 10:30"),
    "two assertions": (
        "input,__expected1,__expected2\nq,not-contains: b,icontains: a",
        *("q", "a", ["not-contains: b", "icontains: a"]),
    ),
    "tidied header": ("Input,Expected\nq,icontains:a", "q", "a", ["icontains:a"]),
    "class names": (with_classes({"text": ["q"], "label": [1]}, label=["neg", "pos"]), "q", "pos"),
    "hidden class": (with_classes({"text": ["q"], "label": [-1]}, label=["neg"]), "q", None),
    "float": (pa.table({"text": ["q"], "label": pa.array([0.1], "float32")}), "q", "0.1"),
    "decimal": (pa.table({"text": ["q"], "label": [Decimal("1E-7")]}), "q", "0.0000001"),
    "classes": (with_classes({"text": ["q"], "labels": [[0, 1]]}, labels=[*"ab"]), "q", "a, b"),
    "descriptions": (
        {"utterance": "q", "targetValue": '(list (description "a (b)") (description c))'},
        *("q", "a (b)", ["c"]),
    ),
    "scores": ({"input": "q", "target_scores": {"y": 1, "x": 0}}, "q\nA. x\nB. y", "B"),
    "marks": (
        pa.table({"question": ["q"], "mc1_targets": [{"choices": [*"yx"], "labels": [1, 0]}]}),
        *("q\nA. x\nB. y", "B"),
    ),
    # These only resemble the shapes above.
    "operands": ("question,a,b,answer\nq,1,2,1", "q", "1"),
    "settings": ("text,options,label\nq,fast;quiet,run", "q", "run"),
    "a model's output": ("input,output,expected,accepted\nq,x,a,yes", "q", "a"),
    "JSON to be written": ({"input": "q", "expected": '["a", "b"]'}, "q", '["a", "b"]'),
    "a category": ("text,category,response_time,expected_date\nq,a,1,2", "q", "a"),
    "a heading": (
        [{"text": "q", "answer": a} for a in ("Do it.\n#### Notes", "b", "c")],
        *("q", "Do it.\n#### Notes"),
    ),
    "a year as a heading": (
        [{"instruction": "i", "output": a} for a in ("Plan\n#### 2024", "b")],
        *("i", "Plan\n#### 2024"),
    ),
    "a wrapper": ({"instruction": "i", "messages": [{"text": "q", "label": "a"}]}, "q", "a"),
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_needs_no_flag(shown, file, name):
    content, *first = SHAPES[name]
    assert shown(file(content))[0] == tuple(first)


REFUSED = [
    ((CASES / "category-beside-answer.csv").read_text(), "'Category' or 'Best Answer'"),
    ("category,question,Agent reply\na,b,c", "the answer could be 'category' or 'Agent reply'"),
    ("question,answer,correct_answer\na,b,c", "could be 'answer' or 'correct_answer'"),
    ("prompt,output,response\na,b,c", "could be 'output' or 'response'"),
    ("problem,instruction,answer\na,b,c", "the question could be 'problem' or 'instruction'"),
    ({"messages": chat("q", "a"), "label": "good"}, "could be 'messages' or 'label'"),
    ({"messages": chat([{"type": "image_url"}], "a")}, "line 1: a message is partly a file"),
    ({"question": "q", "choices": TEXTS, "answer": 7}, "line 1: the answer '7' is none of its"),
    ("question,A,B,C,answer\nq,x,y,z,1", "line 2: the answer '1' could be choice A or B"),
    ({"input": "q", "target_scores": {"x": 1, "y": 1}}, "score just one as 1"),
    ("input,__expected\nq,fuzzy:a", "line 2: in '__expected', the prefix 'fuzzy' is unknown"),
    ("input,__expected\nq,similar(0.8):a", "the prefix 'similar'"),
    ("input,__expected\nq,is-sql", "the prefix 'is-sql'"),
    ("input,__expected\nq,python:open('x')", "'python:' names code"),
    ("input,__expected\nq,equals:file://a.txt", "never run or opened"),
    ("input,__expected\nq,regex:(", "the regex is not valid"),
    ("input,__expected\nq,regex:(a{9999}){9999}", "counted repeats"),
    ("PAR1\x15 cut short", "not a whole, readable Parquet file"),
    (pa.table({"text": [b"\xff"], "label": ["a"]}), "row 1: the question is binary data"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_doubtful_file_is_refused_with_the_cause(ace, file, content, message):
    assert message in ace("data", "show", file(content)).error


def test_parquet_is_measured_before_it_is_unpacked(ace, shown, file, monkeypatch):
    monkeypatch.setattr(parquet_files, "MAX_UNPACKED_BYTES", 50_000)
    repeated = [["x" * 1000] * 100]
    assert shown(file(pa.table({"text": ["q"], "unread": repeated}))) == [("q", None)]
    path = file(pa.table({"text": ["q"], "answers": repeated}))
    assert "over 50,000 bytes unpacked" in ace("data", "show", path).error


def test_a_damaged_parquet_footer_is_no_crash(ace, file):
    path = file(pa.table({"text": ["q"], "answers": [["a"]]}))
    path.write_bytes(b"damaged".join(path.read_bytes().rsplit(b"element", 1)))
    assert "not a whole, readable Parquet file" in ace("data", "show", path).error


def asserting(text):
    return {"input": "q", "__expected": text}


@pytest.mark.parametrize(
    ("content", "right", "wrong"),
    [
        (
            CHOICE_SHAPES["index"],
            ["B", "(b)", "B. plum", "**B) Plum.**", "plum", "The answer is (B).", "B: it is sweet"],
            ["A", "B. slate", "(B) or (C)", "A plum", "1", "plum or tin", "B, C", ""],
        ),
        (
            CHOICE_SHAPES["stem"],
            [
                *("The correct option is B", "plum (B)", "B is correct.", '"B"', "*B*"),
                *(r"\boxed{\text{B}}", "B\n\nA plum is a fruit.", "<answer>B</answer>"),
                *("The answer is B because it grows", "B. plum\n\nA. is a rock, and C. a metal"),
            ],
            ["B, or maybe C", "B. No wait, C", "B is wrong", "B\nC", "tin (B)", "B, C, D"],
        ),
        (
            {"question": "q", "passage": "p", "answer": False},
            ["No", "false.", "**No**, it is not.", "So the answer is no."],
            ["Yes", "No idea", "yes or no", "Not false"],
        ),
        (
            {"question": "q", "answer": "#### 1,200"},
            [
                *(r"\boxed{1{,}200}", "The answer is 1200.\n\nShe has 3 pens.", "1200 (3 x 400)"),
                *("3 pens cost **$1,200** in all.", "#### 1. Multiply\n**3** * 400 = 1200"),
            ],
            ["The answer is 20. Check: 3 * 400 = 1200", "1200 or 1300", "**1200** / 2 = 600"],
        ),
        ({"question": "q", "answer": ["3:1", "1,5", "1,000"]}, ["3:1.", "1000"], ["31", "15"]),
        ({"problem": "q", "answer": r"-2\sqrt{13}"}, ["\u22122√13", "-2*sqrt(13)"], ["2√13"]),
        ({"problem": "q", "answer": r"\frac{x+1}{2}"}, ["(x+1)/2"], ["x+1/2"]),
        ({"problem": "q", "answer": r"5.4 \text{ cents}"}, ["5.4", "5.4 cents"], ["5.4 euros"]),
        ({"input": "Pick (A) AA (B) Aa", "target": "(B)"}, ["B", "Aa"], ["AA", "A"]),
        ({"question": "q", "choices": ["x", "A. niger"], "answer": 1}, ["A. niger"], ["A"]),
        (
            {"question": "q", "answer": ["The Beatles", "C++", "-5", "vitamin A"]},
            ["beatles.", "Answer: c++", "-5"],
            ["C", "5", "vitamin", "the", "Beatles, C++"],
        ),
        ({"question": "q", "answer": "2*9\n#### 18"}, ["$18.00", "2 * 9\n#### 18"], ["9", "-18"]),
        (
            {"problem": "q", "solution": r"\boxed{\dfrac{1}{2}}"},
            ["1/2", "0.5", r"So $\boxed{\frac12}$", "x = 1/2"],
            ["2", "1", r"\frac{1}{2}\pi"],
        ),
        (
            {"problem": "q", "answer": r"\left( 3, \frac{\pi}{2} \right)"},
            ["(3, π/2)"],
            ["(π/2, 3)"],
        ),
        (asserting("equals:Yes"), ["Yes"], ["yes"]),
        (asserting('contains-all:"1,000", ok'), ["ok: 1,000"], ["1 000 ok", "1,000 OK"]),
        (asserting("not-icontains-any:a,b"), ["c"], ["B"]),
        (asserting("starts-with:Dear"), ["Dear Ann"], ["My Dear"]),
        (asserting(r"regex:^\d{2}$"), ["12"], ["123"]),
        (asserting("is-json"), ['{"a": 1}'], ["NaN", 'So {"a": 1}']),
        (asserting("contains-json"), ['So {"a": 1}'], ["{a}"]),
        (asserting("levenshtein(1):plum"), ["plumb", "slum"], ["slums"]),
        (asserting("word-count:2"), ["a b"], ["a"]),
    ],
)
def test_what_counts_as_right(file, content, right, wrong):
    (case,) = read_cases(file(content))
    exact = load_metric("exact")
    passed = [r for r in (*right, *wrong) if score_with_key(r, case.answer, case.key, exact)]
    assert passed == right


def test_totals_are_left_out_or_warned_of(shown, file, caplog):
    assert len(shown(CASES / "total-row.csv")) == 2
    assert "line 4: 'Total' is left out" in caplog.text
    sections = "id;text;label\n1;a;1,5\n2;b;2\n;Subtotal;3,5\n3;c;4\nGrand total;;7,5"
    assert [question for question, _ in shown(file(sections))] == [*"abc"]
    assert len(shown(file("text,label\na,1\nb,2\nTotal,9"))) == 3
    assert "line 4: 'Total' is kept as a case" in caplog.text
    assert len(shown(file("text,label\na,1\nb,2\nTotal général,3"))) == 2
    assert len(shown(file("text,label\na,1\nb,2\nTotal of a and b,3"))) == 3
    caplog.clear()
    assert len(shown(file("text,label\na,1\nb,2\nTotal of 1 and 2?,3\ntotal,billing"))) == 4
    assert not caplog.text


def test_stray_chats_with_no_answer_are_left_out(ace, shown, file, caplog):
    whole, trailing, stray = ({"messages": chat(*texts)} for texts in ("qa", "qar", "q"))
    assert shown(file([*[whole] * 8, trailing, stray])) == [("q", "a")] * 9
    assert "line 10: left out 1 row with no answer" in caplog.text
    assert "line 2: the assistant gives no answer" in ace("eval", file([whole, stray])).error


def test_a_file_shows_what_its_commas_mean(evaluated, file):
    path = file("text;label\na;1,234\nb;1.250\nc;1 200,50- €\nd;(12,5)")
    replies = ["1.234", "1250", "-1200.5", "-12,5"]
    assert accuracy(evaluated(path, replies, "--metric", "numeric")) == 1
    assert accuracy(evaluated(path, ["1234"], "--metric", "numeric", "--limit", 1)) == 0
    result = evaluated(file("text;label\na;1,234"), ["1234"], "--metric", "numeric")
    assert "line 2: the label '1,234' is read as having a thousands comma" in result.err
    error = evaluated(file("text;label\na;1,5\nb;2.5"), [], "--metric", "numeric").error
    assert "line 2: the label '1,5' is written like 1.234,5, but cases.csv, line 3" in error


def test_a_point_is_not_silently_guessed(evaluated, file, tmp_path):
    result = evaluated(file("text;label\na;1.234"), ["1.234"], "--metric", "numeric")
    assert "'1.234' is read as having a decimal point" in result.err
    book = openpyxl.Workbook()
    for row in [("text", "label"), ("a", 1.234), ("b", "12,5")]:
        book.active.append(row)
    book.save(path := tmp_path / "cases.xlsx")
    assert "the label '1.234' like 1,234.5" in evaluated(path, [], "--metric", "numeric").error


@pytest.mark.parametrize(
    ("name", "reply", "function"),
    [
        ("worked-answers.jsonl", "24", lambda reply, cell: reply == cell.split("#### ")[1]),
        ("worked-answers.jsonl", "24", lambda reply, label: reply == label),
        ("assertions.csv", "icontains", lambda reply, cell: reply == cell.partition(":")[0]),
    ],
)
def test_a_users_metric_may_take_the_cell_apart(model, name, reply, function):
    for said, score in [(reply, 1), ("7", 0)]:
        model.next("generator", answer(said))
        result = ace_agent.evaluate(CASES / name, metric=function, limit=1, cache=False)
        assert result.arms["playbook"].accuracy == score


def test_naming_the_numeric_metric_loses_no_right_reply(evaluated, file):
    worked = {"question": "q", "answer": "#### 18"}
    choice = {"question": "r", "choices": ["3", "4"], "answer": "4"}
    for case, reply in [(worked, r"9 eggs make \boxed{18}"), (choice, "B"), (choice, "4.0")]:
        assert accuracy(evaluated(file(case), [reply], "--metric", "numeric")) == 1


def test_the_report_shows_all_that_was_right(evaluated, tmp_path):
    evaluated(CASES / "any-of-answers.jsonl", ["tin"], "--limit", 1, "--report", tmp_path / "r")
    assert "<dd>mercury<br>Also right: quicksilver</dd>" in (tmp_path / "r").read_text()


@pytest.mark.parametrize(
    ("header", "warning"),
    [
        ("question,sentence,label", "the model is not shown 'sentence'"),
        ("question,system_prompt,response", "the model is not shown 'system_prompt'"),
        ("text,intent,category", "taken from 'category', not 'intent'"),
        ("Reference,Question,Response", "taken from 'Reference', not 'Response'"),
    ],
)
def test_a_column_that_may_matter_is_named(shown, file, caplog, header, warning):
    assert shown(file(f"{header}\na,b,c"))
    assert warning in caplog.text


def test_the_working_is_for_the_reflector_alone(ace, model):
    assert ace("train", CASES / "worked-answers.jsonl", "--limit", 1).code == 0
    (reflection,) = model.calls_to("reflector")
    assert reflection.quoted("correct_answer") == "24"
    assert "There are 4 * 6" in reflection.quoted("worked_solution")
    assert not any("4 * 6" in json.dumps(call.body) for call in model.calls_to("generator"))


def test_a_replay_takes_any_accepted_answer(model):
    model.always["generator"] = lambda call: answer("quicksilver" if call.bullets else "tin")
    result = ace_agent.train(CASES / "any-of-answers.jsonl", limit=1)
    assert (result.accuracy, result.verified) == (0, 1)
    assert model.calls_to("reflector")[0].quoted("feedback") == "Also right: quicksilver"


@pytest.mark.parametrize("run", [ace_agent.train, ace_agent.evaluate])
def test_the_first_case_and_warnings_come_before_any_call(model, file, run):
    early = []
    path = file(f"text,label\nq,{'word ' * 20}\nr,$1.50")
    run(path, progress=lambda news: model.calls or early.append(news))
    assert early[0].startswith("First case, from cases.csv, line 2:\n  Q: q\n  A: word word")
    assert early[1].startswith("Metric: exact;")
    assert "1 of 2 labels cannot score" in early[2]
    assert early[2].endswith("--metric judge.")
    assert "line 3: '$1.50'. If every label is a number, try --metric numeric" in early[3]


def test_the_preview_leaves_json_output_alone(evaluated):
    result = evaluated(CASES / "worked-answers.jsonl", ["24"], "--limit", 1)
    assert result.json["metric"] == "numeric"
    assert "  A: 24\n" in result.err
    assert "Metric: numeric;" in result.err
    assert "Warning: under" not in result.err


def test_measuring_an_empty_playbook_says_so(evaluated, load):
    arguments = CASES / "worked-answers.jsonl", ["24"], "--limit", 1
    assert "The playbook default has no bullets" in evaluated(*arguments).err
    load("Multiply first.")
    assert "has no bullets" not in evaluated(*arguments).err
