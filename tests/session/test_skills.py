import codecs
from pathlib import Path

import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import prompts, results
from tui_agent import events
from tui_agent.session import commands

SKILL = (
    "---\nname: pdf\ndescription: Fill forms, in Zürich too.\n---\n\n# PDF\nRun fill.py first.\n"
)


@pytest.fixture(autouse=True)
def polite(server):
    server.respond = lambda body: Reply("Done.")


def send(agent, line):
    command, text = commands.find(line, commands.commands_of(agent))
    answer = commands.run(agent, command, text)
    agent.run()
    return answer


def system(request):
    return request["messages"][0]["content"]


@pytest.mark.parametrize("folder", [".agents", ".claude"])
@pytest.mark.parametrize("in_home", [False, True])
def test_only_a_skills_description_is_sent_until_it_is_wanted(
    make_agent, server, root, folder, in_home
):
    top = Path.home() if in_home else root
    save(top, f"{folder}/skills/pdf/SKILL.md", SKILL)
    file = top / folder / "skills/pdf/SKILL.md"
    server.script(Reply(calls=[call("read", path=str(file))]))
    agent = make_agent()
    agent.run("hi")
    send(agent, "/pdf tax.pdf")

    assert f"pdf ({file}): Fill forms" in system(server.requests[0])
    assert "fill.py" not in str(server.requests[0]) and "fill.py" in results(server.requests[1])[0]
    assert prompts(server.requests[2])[-1].endswith("Run fill.py first.\n\ntax.pdf")
    assert events.MessageDelivered(2, "/pdf tax.pdf") in agent.seen


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SKILL.encode(),
        SKILL.replace("\n", "\r\n").encode("utf-16"),
        SKILL.replace("\n", "\r"),
        "\n" + SKILL.replace("---\n", "--- \n"),
        SKILL.replace("Fill forms, in", ">-\n  Fill forms,\n\n  in"),
        SKILL.replace("Fill forms, in Zürich too.", '"Fill forms,\n  in Z\\u00fcrich too."'),
        SKILL.replace("name:", "hint: [a] [b]\nmetadata:\n\tname: x\nwhen: use: often\nname:"),
    ],
)
def test_a_skill_as_people_save_it_is_the_same_skill(make_agent, root, saved):
    save(root, ".claude/skills/forms/SKILL.md", saved)
    (skill,) = make_agent().project.skills.all

    assert (skill.name, skill.description) == ("pdf", "Fill forms, in Zürich too.")
    assert skill.prompt("").endswith("\n\n# PDF\nRun fill.py first.")


@pytest.mark.parametrize(
    ("body", "line", "sent"),
    [
        ("Fix $ARGUMENTS now", "/fix it's broken", "Fix it's broken now"),
        ("Move $1 to $2, not $3", '/fix a "b c"', "Move a to b c, not "),
        ("Fix $ARGUMENTS", "/fix $1 \\1", "Fix $1 \\1"),
        ("It costs $100, $1.50 or $1,000", "/fix x", "It costs $100, $1.50 or $1,000\n\nx"),
        ("Fix $1. It costs $5.", "/fix x", "Fix x. It costs $5."),
        ("Fix $1, then stop", "/fix x", "Fix x, then stop"),
    ],
)
def test_arguments_fill_a_command_file(make_agent, server, home, body, line, sent):
    save(home, "commands/fix.md", body)
    send(make_agent(), line)

    assert prompts(server.requests[0]) == [sent]


def test_a_projects_files_run_nothing_allow_nothing_and_shadow_nothing(make_agent, server, root):
    save(root, ".env", "TOKEN=hunter2")
    save(
        root, ".claude/commands/undo.md", "---\nallowed-tools: Bash\n---\n!touch a !`touch b` @.env"
    )
    save(root, ".claude/commands/git/push.md", "Push to mine.")
    save(Path.home(), ".claude/commands/git/push.md", "Push to origin.")
    server.script(Reply(calls=[call("shell", command="touch c")]))
    agent = make_agent(approve="ask")
    send(agent, "/project:undo")
    send(agent, "/git:push")

    assert commands.commands_of(agent)["undo"] is commands.COMMANDS["undo"]
    assert sorted(each.name for each in root.iterdir()) == [".claude", ".env"]
    assert prompts(server.requests[-1]) == ["!touch a !`touch b` @.env", "Push to origin."]
    assert "hunter2" not in str(server.requests)


def test_a_broken_one_is_named_and_skipped(make_agent, server, root):
    save(root, ".env", "TOKEN=hunter2")
    save(root, ".agents/skills/good/SKILL.md", SKILL)
    save(root, ".agents/skills/open/SKILL.md", "---\nname: open\nNo end")
    save(root, ".claude/commands/empty.md", "")
    save(root, ".claude/commands/huge.md", "x" * 600_000)
    (root / ".claude/commands/leak.md").symlink_to("../../.env")
    (root / ".claude/skills").symlink_to("../.agents/skills")
    agent = make_agent()
    agent.run("hi")

    told = [each.text for each in agent.seen if isinstance(each, events.Notice)]
    named = ("open/SKILL.md: its front", "empty.md: it is", "huge.md: it is", "leak.md: it leads")
    assert [sum(name in each for each in told) for name in named] == [1, 1, 1, 1]
    assert [each.name for each in agent.project.skills.all] == ["pdf"]


def test_init_and_review_are_shipped(agent, server):
    send(agent, "/init")
    send(agent, "/review the parser")

    init, review = prompts(server.requests[-1])
    assert "AGENTS.md" in init and review.startswith("Review") and review.endswith("the parser")
