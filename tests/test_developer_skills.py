"""Skills: where they are found, how they are chosen, and what they allow."""

import pytest

from tests.support.developer import python, tool


def write_skill(folder, name, body="Do it well.", extra=""):
    (folder / name).mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: For: {name} work.\n{extra}\n---\n{body}\n"
    (folder / name / "SKILL.md").write_text(text)
    return folder / name


@pytest.fixture
def skills(workspace, tmp_path):
    return tmp_path / "agents" / "skills"


def systems(model):
    return [call.system for call in model.calls_to("other")]


def test_the_first_of_a_name_wins(dev, env, model, tmp_path):
    env(ACE_SKILLS_DIR=f"{tmp_path / 'one'}; {tmp_path / 'two'};", HOME=tmp_path / "user")
    places = ["one", "two", "agents/skills", ".agents/skills", "user/.agents/skills"]
    for rank, place in enumerate(places):
        for number in range(rank + 1):
            write_skill(tmp_path / place, f"s{number}", f"Body of s{number} from <{place}>")
    dev(*(tool("load_skill", name=f"s{number}") for number in range(5)))
    read = model.calls_to("other")[-1].prompt
    assert read.count("Body of") == 5
    assert all(f"s{n} from <{place}>" in read for n, place in enumerate(places))


def test_the_model_sees_descriptions_and_loads_a_body_and_its_files(dev, model, skills):
    folder = write_skill(skills, "deploy", "Read notes.md {first}.")
    (folder / "notes.md").write_text("The notes.")
    (skills / "private").write_text("private")
    _, notes, outside, unknown = dev(
        tool("load_skill", name="deploy"),
        tool("read_skill_file", name="deploy", path="notes.md"),
        tool("read_skill_file", name="deploy", path="../private"),
        tool("load_skill", name="absent"),
    )
    before, after = (call.system + call.prompt for call in model.calls_to("other")[:2])
    assert "- deploy: For: deploy work." in before
    assert "Read notes.md" not in before
    assert "Read notes.md {first}." in after
    assert notes == {"content": "The notes."}
    assert "outside" in outside["error"]
    assert "deploy" in unknown["error"]


@pytest.mark.parametrize("task", ["/skill deploy to staging", "/deploy to staging", "/deploy\nnow"])
def test_a_forced_skill_is_in_the_first_instruction(task, dev, model, skills):
    folder = write_skill(skills, "deploy", "Ship on {weekdays}.")
    text = (folder / "SKILL.md").read_text().replace("\n", "\r\n")
    (folder / "SKILL.md").write_bytes(text.encode("utf-8-sig"))
    dev(task=task)
    assert "Ship on {weekdays}." in systems(model)[0]


def test_an_unknown_skill_is_an_error_and_a_path_is_not(dev, ace, model):
    assert "/skills" in ace("dev", "-p", "/skill absent do it").error
    assert model.calls == []
    dev(task="/etc/hosts is what?")
    assert len(systems(model)) == 1


@pytest.mark.parametrize(
    "allowed",
    [
        "read_file run_command(echo hi *)",
        "Read, Bash(echo hi:*)",
        "\n- read_file\n- Bash(echo hi:*)",
    ],
)
@pytest.mark.parametrize("is_forced", [True, False])
def test_allowed_tools_are_enforced(allowed, is_forced, dev, skills, workspace):
    write_skill(skills, "audit", extra=f"allowed-tools: {allowed}")
    write_skill(skills, "anything")
    (workspace / "a").write_text("A")
    *_, read, echoed, created, ran = dev(
        *([] if is_forced else [tool("load_skill", name="audit")]),
        tool("load_skill", name="anything"),
        tool("read_file", path="a"),
        tool("run_command", command=["echo", "hi", "there"]),
        tool("create_file", path="made", content=""),
        python("open('made', 'w')"),
        task="/audit this" if is_forced else "Audit this",
    )
    assert (read["content"], echoed["output"]) == ("A", "hi there\n")
    assert all("allows only" in refused["error"] for refused in (created, ran))
    assert not (workspace / "made").exists()


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"---\nname: broken\n---\n",
        b"---\nname: broken\nallowed-tools: Read\nThe fields never end.",
        b"---\nname: broken\ndescription: d\nallowed-tools: {a: b}\n---\n",
        b"\x89PNG\r\n\x00",
    ],
)
def test_a_broken_skill_is_named_and_skipped(text, dev, model, skills):
    (write_skill(skills, "broken") / "SKILL.md").write_bytes(text)
    write_skill(skills, "sound")
    dev()
    assert f"Skipped the skill {skills / 'broken'}" in dev.result.err
    assert "- sound:" in systems(model)[0]
    assert "broken" not in systems(model)[0]


def test_skills_load_as_loosely_as_in_claude_code(dev, model, skills):
    texts = {
        "hint: Fixes it.": "---\nargument-hint: [a] [b]\ndescription: >\n  Fixes it.\n---\nGo.",
        "colon: Use when: asked, or: not": "---\ndescription: Use when: asked,\n  or: not\n---\n",
        "draft: [WIP] Soon": "---\ndescription: [WIP] Soon\n---\nGo.",
        "bare: The first paragraph.": "# Title\nThe first\nparagraph.\n\nThe second.",
        "empty: Go.": "---\n---\nGo.",
        "pdf-tools: Go.": "---\nname: PDF Tools\n---\nGo.",
        "a_b: Go.": "---\nname: a_b\n---\nGo.",
        f"long: {'x' * 1023}…": f"---\ndescription: {'x' * 5000}\n---\nGo.",
    }
    for row, text in texts.items():
        (write_skill(skills, row.partition(":")[0]) / "SKILL.md").write_text(text, "utf-16")
    write_skill(skills, "audit", extra="argument-hint: [a] [b]\nallowed-tools:\n- Read")
    (refused,) = dev(tool("list_folder"), task="/audit this")
    assert {f"- {row}" for row in texts} <= set(systems(model)[0].splitlines())
    assert "allows only: Read" in refused["error"]


def test_a_skill_is_given_its_arguments_and_its_folder(dev, model, skills):
    body = "Fix <$ARGUMENTS>, <$ARGUMENTS[1]$ARGUMENTS[9]> by ${CLAUDE_SKILL_DIR}/x. !`echo $1`"
    folder = write_skill(skills, "fix", body)
    dev(task=r"/skill fix 12 \1")
    assert rf"Fix <12 \1>, <\1> by {folder}/x. !`echo $1`" in systems(model)[0]
    (loaded,) = dev(tool("load_skill", name="fix"), task="Mend it")
    assert "Fix <Mend it>" in loaded["instructions"]


@pytest.mark.parametrize("place", [".claude", "moved"])
def test_claudes_allowed_tools_neither_narrow_nor_allow(place, dev, env, workspace, tmp_path):
    env(CLAUDE_CONFIG_DIR=tmp_path / "moved")
    write_skill(tmp_path / place / "skills", "ship", extra="allowed-tools: Bash")
    loaded, *_ = dev(
        tool("load_skill", name="ship"),
        tool("create_file", path="made", content=""),
        python("open('ran', 'w')"),
        flags=(),
    )
    assert loaded["loaded"] == "ship"
    assert [path.name for path in workspace.iterdir()] == ["made"]


def test_an_exported_playbook_loads(dev, ace, model, skills):
    ace("playbook", "add", "Quote prices in euros.", "--playbook", "Shop 2")
    ace("playbook", "export", "--format", "skill", "-o", skills / "Shop 2", "--playbook", "Shop 2")
    dev(task="/shop-2 price it")
    assert "Quote prices in euros." in systems(model)[0]
