import json

from tests.cli.test_commands import cli, edited  # noqa: F401
from tests.support.model_server import Reply, call


def test_blame_names_the_turn_me_or_nobody(cli, edited):  # noqa: F811
    edited.write_text(edited.read_text() + "mine \x1b[2J\n")
    code, said = cli("blame", "a.txt")
    lines = said.splitlines()
    assert code == 0
    assert [lines[0], lines[3], lines[20]] == [
        "-    1  line 0",
        "1    4  three",
        "you 21  mine ␛[2J",
    ]
    records = json.loads(cli("blame", "a.txt", "--json")[1])
    assert [records[at]["author"] for at in (0, 3, 20)] == [None, "agent", "you"]
    assert (records[3]["turn"], records[3]["tool"], records[3]["prompt"]) == (1, "edit", "spell it")
    assert cli("blame", "missing.txt") == (1, "There is no file missing.txt.\n")


def test_diff_takes_a_turn_a_span_or_all_and_log_speaks_json(cli, edited, server):  # noqa: F811
    edit = call("edit", path="a.txt", old_string="line 15\n", new_string="fifteen\n")
    server.script(Reply(calls=[edit]), Reply("Done."))
    cli("run", "--continue", "again")

    def added(*arguments):
        lines = cli("diff", *arguments)[1].splitlines()
        return [line for line in lines if line[0] == "+" and line[1] != "+"]

    assert added() == added("1..2") == ["+fifteen"]
    assert added("1") == added("0..1") == ["+three"]
    assert added("--all") == ["+three", "+fifteen"]
    assert added("2..1") == ["+line 15"]
    assert cli("diff", "2..2")[0] == 1
    cli("undo")
    first, second = json.loads(cli("log", "--json")[1])
    assert (first["prompt"], first["on_branch"], second["on_branch"]) == ("spell it", True, False)
    assert second["take_backs"][0]["title"] == "Undo turn 2"
