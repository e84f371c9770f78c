"""What the developer agent takes from its project and its user: rules, skills and lessons."""

import pytest

from tests.support.developer import tool
from tests.support.processes import BIN, run
from tests.test_developer_skills import write_skill


@pytest.fixture
def project(workspace, tmp_path, env):
    """A repository, in which the agent works in the folder `app`."""
    top = tmp_path / "project"
    for folder in (".git", "app", "docs"):
        (top / folder).mkdir(parents=True)
    env(ACE_WORKSPACE_DIR=top / "app", ACE_LEARN="off")
    return top


@pytest.mark.parametrize("kind", ["link", "import", "copy"])
def test_rules_are_read_once_from_the_workspace_up_to_the_top(kind, project, dev, model, tmp_path):
    rules = "Indent with {tabs}.\r\nSee @docs/style.md, not `@docs/code.md`. Ask @dana.\r\n"
    (project / "AGENTS.md").write_bytes(rules.encode("utf-8-sig"))
    if kind == "link":
        (project / "CLAUDE.md").symlink_to("AGENTS.md")
    else:
        (project / "CLAUDE.md").write_text("@AGENTS.md\n" if kind == "import" else rules)
    (project / "docs" / "style.md").write_text("No semicolons. @../AGENTS.md", encoding="utf-16")
    (project / "docs" / "code.md").write_text("Unwanted.")
    (tmp_path / "AGENTS.md").write_text("Unwanted.")
    (project / "app" / "CLAUDE.md").write_text("Name things in Welsh.")
    dev()
    system = model.calls[0].system
    for rule in (":\nIndent with {tabs}.\nSee", "No semicolons.", "Name things in Welsh."):
        assert system.count(rule) == 1
    assert "Unwanted" not in system
    assert "Rules: CLAUDE.md, ../AGENTS.md, ../docs/style.md\n" in dev.result.err
    assert "Skipped" not in dev.result.err


def test_no_rule_or_skill_leads_out_of_the_project(project, dev, model, tmp_path):
    for path in (tmp_path / "notes", tmp_path / "diary", project / ".env", project / ".git" / "x"):
        path.write_text(f"private {path.name}")
    (project / "AGENTS.md").symlink_to(tmp_path / "diary")
    (project / "app" / "AGENTS.md").symlink_to("AGENTS.md")
    (project / "CLAUDE.md").write_text("Read @~/notes and @../notes and @.env and @.git/x now.")
    skill = write_skill(project / ".claude" / "skills", "linked") / "SKILL.md"
    skill.unlink()
    skill.symlink_to(write_skill(tmp_path / "elsewhere", "private") / "SKILL.md")
    dev()
    assert "Read @~/notes" in model.calls[0].system
    assert "private" not in model.calls[0].system
    assert dev.result.err.count("outside the project") == 3


def test_a_skills_folder_may_be_a_link(project, dev, model, tmp_path):
    (project / ".agents" / "skills").mkdir(parents=True)
    (project / ".agents" / "skills" / "one").symlink_to(write_skill(tmp_path / "shared", "one"))
    (project / ".claude").mkdir()
    (project / ".claude" / "skills").symlink_to(write_skill(tmp_path / "all", "two").parent)
    dev()
    assert "- one:" in model.calls[0].system and "- two:" in model.calls[0].system


def test_rule_files_come_before_imports(project, dev, model):
    (project / "app" / "AGENTS.md").write_text("See @../docs/big.md")
    (project / "docs" / "big.md").write_text("Much text.\n" * 10_000)
    (project / "app" / "CLAUDE.md").write_text("A near rule.")
    (project / ".claude" / "rules" / "api").mkdir(parents=True)
    (project / ".claude" / "rules" / "api" / "rest.md").write_text("A far rule.")
    dev()
    assert all(text in model.calls[0].system for text in ("A near rule", "A far rule", "Much text"))


def test_rules_below_the_workspace_are_named(project, dev, model):
    (project / ".gitignore").write_text("build/")
    wanted = ["web/AGENTS.md", "web/.claude/rules/css.md", "a/b/CLAUDE.md"]
    many = [f"z/z/{number}/AGENTS.md" for number in range(300)]
    for name in [*wanted, *many, "build/AGENTS.md", "node_modules/x/AGENTS.md"]:
        (project / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (project / "app" / name).write_text("Not yet needed.")
    (project / "app" / "loop").symlink_to(".")
    dev()
    system = model.calls[0].system
    assert "\n- ".join([*wanted, "z/z/0/AGENTS.md"]) in system
    assert system.count("z/z/") < 300 and "Other folders" in system
    assert not any(text in system for text in ("Not yet", "build/", "node_modules/", "loop/"))


def test_long_rules_are_cut_to_what_the_model_has_room_for(project, dev, model, env):
    env(ACE_CAPABILITIES="context_tokens=6000")
    (project / "AGENTS.md").write_text("A long rule.\n" * 100_000)
    (project / "app" / "AGENTS.md").write_text("The nearest rule.")
    dev()
    assert "The nearest rule." in model.calls[0].system
    assert 250 < model.calls[0].system.count("A long rule.") < 320
    assert "characters of ../AGENTS.md" in dev.result.err


def test_a_rule_that_changes_joins_the_next_message(project, model):
    model.next("other", tool("create_file", path="AGENTS.md", content="Use tabs."))
    run(BIN / "ace", "dev", input="Write the rules\nGo on\n")
    first, second, third = (call.body["messages"] for call in model.calls)
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    assert "From AGENTS.md:\nUse tabs." in str(third[-1]["content"]).replace("\\n", "\n")


def test_claudes_skills_are_found_in_the_project_and_at_home(project, dev, model, tmp_path, env):
    env(HOME=tmp_path / "user")
    write_skill(project / ".claude" / "skills", "ours", "The project's.")
    write_skill(project / ".claude" / "skills", "ship", extra="disable-model-invocation: true")
    for name in ("ours", "mine"):
        write_skill(tmp_path / "user" / ".claude" / "skills", name, "The user's.")
    ours, mine, ship = dev(*(tool("load_skill", name=name) for name in ("ours", "mine", "ship")))
    assert ours["instructions"].endswith("The project's.")
    assert mine["instructions"].endswith("The user's.")
    assert "Only the user" in ship["error"]
    assert "ship" not in model.calls[0].system
    dev(task="/ship it")
    assert "Follow the skill ship" in model.calls[-1].system


def test_the_global_playbook_is_served_and_never_learned_into(workspace, dev, model, ace, stored):
    ace("playbook", "add", "Write in the imperative.", "--playbook", "global")
    ace("playbook", "add", "Run the tests with make.", "--playbook", "shop")
    before = stored("--playbook", "global")
    (same_id,) = before.keys() & stored("--playbook", "shop").keys()
    dev(tool("run_command", command=["false"]), flags=("--yes", "--playbook", "shop"))
    assert f"[global/{same_id}] Write in the imperative." in model.calls[0].system
    assert f"[{same_id}] Run the tests with make." in model.calls[0].system
    assert len(model.calls_to("reflector")) == 1
    assert stored("--playbook", "global") == before

    dev(flags=("--playbook", "global"))
    assert model.calls_to("other")[-1].system.count("imperative") == 1
