import random

import pytest

from tests.reliability.size import sized
from tests.support.project import numbered
from tests.support.trees import look
from tui_agent.history.log.authors import authors_of, cause_of
from tui_agent.history.undo.plan import NothingToDo


def blamed(project, path):
    data = (project.root / path).read_bytes()
    return [author.label for author in authors_of(project.store, path, data)]


@pytest.mark.parametrize("seed", range(sized(6, 300)))
def test_blame_agrees_with_a_model_that_knows_each_author(project, seed):
    """Every line names its own author. Turns, saves, undos and redos come in any order."""
    rng, fresh = random.Random(seed), iter(range(10**6))

    def changed(author):
        lines = project.text("f.txt").splitlines(keepends=True)
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(lines))
            new = [f"{author} {next(fresh)}\n" for _ in range(rng.randint(0, 3))]
            lines[at : at + rng.randint(0, 2)] = new
        return "".join([*lines, f"{author} {next(fresh)}\n"])

    project.save("f.txt", "".join(f"- {next(fresh)}\n" for _ in range(12)))
    project.write("f.txt", changed(project.turn()))
    for _ in range(14):
        step = rng.choice(["turn", "turn", "save", "undo", "redo", "revert"])
        try:
            if step == "turn":
                project.write("f.txt", changed(project.turn()))
            elif step == "save":
                project.save("f.txt", changed("you"))
            elif step == "revert":
                project.undo.revert(rng.choice(project.undo.turns()).id, on_conflict="overwrite")
            else:
                getattr(project.undo, step)(on_conflict="overwrite")
        except NothingToDo:
            continue
        known = [line.split()[0] for line in project.text("f.txt").splitlines()]
        assert blamed(project, "f.txt") == known


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_way_a_file_is_saved_changes_no_author(project, encoding, end):
    project.save("f.txt", f"café crème{end}thé{end}".encode(encoding))
    project.turn()
    project.edit("f.txt", "café", "soupe\ncafé")
    project.save("f.txt", f"soupe{end}café crème{end}mine{end}".encode(encoding))
    assert blamed(project, "f.txt") == ["1", "-", "you"]


def test_authors_follow_a_move_and_name_the_command(project):
    project.save("a.txt", numbered(3))
    project.turn("Spell one")
    project.edit("a.txt", "line 1", "one")
    project.turn("Move it")
    project.shell("mv a.txt b.txt")
    project.turn("Append")
    project.shell("echo four >> b.txt")
    assert blamed(project, "b.txt") == ["1", "-", "-", "3"]
    last = authors_of(project.store, "b.txt", project.text("b.txt").encode())[-1]
    assert last.is_command
    assert cause_of(project.store, last) == ("shell", "echo four >> b.txt", "Append")


@pytest.mark.parametrize(
    ("saves", "authors"),
    [
        (["", "old\nagent\nmine\n"], ["-", "1", "you"]),  # seen in the middle of a save
        ([None, "old\nagent\nmine\n"], ["-", "1", "you"]),  # which moves the file aside first
        (["old\n", "old\nagent\n"], ["-", "1"]),  # a stash and its pop
        (["old\n", "old\nagent\nmine\n"], ["-", "you", "you"]),  # typed again
    ],
)
def test_lines_that_i_only_set_aside_keep_their_author(project, root, saves, authors):
    project.save("a.txt", "old\n")
    look(project)
    project.turn()
    project.edit("a.txt", "old\n", "old\nagent\n")
    for text in saves:
        (root / "a.txt").unlink() if text is None else project.save("a.txt", text)
        look(project)

    found = authors_of(project.store, "a.txt", saves[-1].encode())
    assert [each.label for each in found] == authors
