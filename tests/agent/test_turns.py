import json
import threading

import psutil
import pytest

from tests.support.model_server import Reply, call, raw_call, refusal
from tests.support.project import save
from tests.support.requests import notes, prompts, results
from tui_agent import Arguments, Reversibility, Tool, ToolResponse, TuiAgentError, events
from tui_agent.session.replay import as_markdown


def on(agent, kind, act):
    """Do `act` once, when the first event of `kind` comes."""

    def listen(event):
        if isinstance(event, kind):
            stop()
            act()

    stop = agent.subscribe(listen)


def edit(path, old, new):
    return call("edit", path=path, old_string=old, new_string=new)


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_the_model_reads_and_edits_and_the_turn_is_undone(make_agent, server, root, protocol):
    save(root, "a.txt", "tea\n")
    server.script(
        Reply(calls=[call("read", path="a.txt")]),
        Reply(calls=[edit("a.txt", "tea", "coffee")]),
        Reply("Done."),
    )
    agent = make_agent(protocol=protocol)

    assert agent.run("swap it").text == "Done."
    assert (root / "a.txt").read_text() == "coffee\n"
    assert ("input" in server.requests[0]) == (protocol == "responses")
    agent.undo.undo()
    assert (root / "a.txt").read_text() == "tea\n"
    assert len(server.requests) == 3


def test_each_request_starts_with_the_one_before(agent, server, root):
    save(root, "a.txt", "tea\n")
    server.script(Reply(calls=[call("read", path="a.txt")]), Reply("One."), Reply("Two."))
    agent.run("first")
    save(root, "AGENTS.md", "Changed mid-way.")
    agent.run("second")

    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


def test_messages_typed_during_a_command_arrive_together_after_it(agent, server):
    server.script(Reply(calls=[call("shell", command="echo ran")]), Reply("Done."), Reply("Held."))

    def type_three():
        agent.queue.put("one")
        agent.queue.put("later", held=True)
        agent.queue.put("two")

    on(agent, events.CallStarted, type_three)
    result = agent.run("go")

    roles = [each["role"] for each in server.requests[1]["messages"]]
    assert roles[-3:] == ["tool", "user", "user"]
    assert prompts(server.requests[1]) == ["go", "one", "two"]
    assert results(server.requests[1]) == ["ran\n[Exit code 0]"]
    assert prompts(server.requests[2])[-1] == "later"
    assert result.turns == (1, 2)
    assert [point.prompt for point in agent.undo.turns()[0].checkpoints] == ["go", "one", "two"]


@pytest.mark.parametrize(
    "moment", [events.TextStreamed, events.Retrying, events.ReplyFinished, events.TurnEnded]
)
def test_a_message_is_delivered_once_whenever_it_is_queued(agent, server, moment):
    server.script(Reply("Half", drop=True), Reply("First."), Reply("Second."))
    on(agent, moment, lambda: agent.queue.put("more"))
    agent.run("go")

    assert prompts(server.requests[-1]) == ["go", "more"]
    assert len(server.requests) == 3


def test_messages_from_many_threads_each_arrive_once_and_in_order(agent, server):
    server.respond = lambda body: Reply("Yes.")
    writers = [
        threading.Thread(target=lambda n=n: [agent.queue.put(f"{n} {i}") for i in range(25)])
        for n in range(4)
    ]
    for each in writers:
        each.start()
    while any(each.is_alive() for each in writers) or len(agent.queue):
        agent.run()

    sent = prompts(server.requests[-1])
    for n in range(4):
        assert [text for text in sent if text.startswith(f"{n} ")] == [
            f"{n} {i}" for i in range(25)
        ]


def test_an_interrupt_keeps_the_partial_reply_and_the_queue(agent, server):
    server.script(Reply("So far", hold=threading.Event()), Reply("Next."))
    on(agent, events.TextStreamed, lambda: (agent.queue.put("waiting"), agent.interrupt()))

    assert agent.run("go").interrupted
    assert [each.text for each in agent.queue.waiting] == ["waiting"]
    agent.run()
    assert {"role": "assistant", "content": "So far"} in server.requests[1]["messages"]


def test_an_interrupt_ends_the_command_and_runs_no_later_call(agent, server, root):
    command = "echo half > made.txt; sleep 600 & echo $!; wait"
    server.script(
        Reply(calls=[call("shell", command=command), call("write", path="b", content="x")]),
        Reply("OK."),
    )
    on(agent, events.CallOutput, agent.interrupt)
    agent.run("go")
    agent.run("again")

    first, second = results(server.requests[1])
    assert "Interrupted" in first and "interrupted" in second
    sleeper = int(first.split()[0])
    assert not psutil.pid_exists(sleeper) or psutil.Process(sleeper).status() == "zombie"
    assert not (root / "b").exists()
    assert [effect.path for effect in agent.undo.turns()[0].file_effects] == ["made.txt"]


def test_a_dropped_stream_is_retried_and_its_call_never_runs(agent, server, root):
    server.script(
        Reply("Void", calls=[call("write", path="b", content="x")], drop=True), Reply("Whole.")
    )

    assert agent.run("go").text == "Whole."
    assert server.requests[0] == server.requests[1]
    assert not (root / "b").exists()


def test_a_wait_between_retries_can_be_interrupted(make_agent, server):
    agent = make_agent(retry_seconds=(3600,))
    server.script(refusal(503, "busy"))
    on(agent, events.Retrying, agent.interrupt)

    assert agent.run("go").interrupted


def test_a_refused_key_keeps_the_message_for_a_retry(agent, server):
    server.script(refusal(401, "bad key"), Reply("Now."))
    with pytest.raises(TuiAgentError, match="key"):
        agent.run("precious")

    assert agent.retry().text == "Now."
    assert prompts(server.requests[1]) == ["precious"]
    with pytest.raises(TuiAgentError, match="Nothing is waiting"):
        agent.retry()


@pytest.mark.parametrize(
    ("made", "answer"),
    [
        (raw_call("read", '{"path": "a'), "not valid JSON"),
        (raw_call("read", "[1]"), "JSON object"),
        (call("read", where="a"), "The arguments of read are: path, offset, limit"),
        (call("teleport"), "No tool is named teleport"),
        (raw_call("write", '{"path": "a", "content": "\\ud800"}'), "INVALID_PARAM"),
    ],
)
def test_a_malformed_call_goes_back_to_the_model(agent, server, made, answer):
    server.script(Reply(calls=[made]), Reply("Sorry."))
    agent.run("go")

    assert answer in results(server.requests[1])[0]


def test_two_edits_of_one_file_in_one_reply_both_apply(agent, server, root):
    save(root, "a.txt", "1\n")
    server.script(
        Reply(calls=[edit("a.txt", "1", "2"), edit("a.txt", "2", "3"), call("read", path="a.txt")]),
        Reply("Done."),
    )
    agent.run("go")

    assert results(server.requests[1])[2] == "1\t3\n"


def test_read_only_calls_run_together(make_agent, server, root):
    meeting = threading.Barrier(3, timeout=20)

    class Meet(Tool):
        name, description, arguments_type = "meet", "Wait for the others.", Arguments
        reversibility = Reversibility.READ_ONLY

        def execute(self, arguments, context):
            meeting.wait()
            return ToolResponse.success("met")

    server.script(Reply(calls=[call("meet")] * 3), Reply("Done."))
    make_agent(tools=[Meet(root)]).run("go")

    assert results(server.requests[1]) == ["met"] * 3


def test_long_output_is_cut_in_the_middle_and_the_rest_can_be_had(agent, server):
    server.script(
        Reply(calls=[call("shell", command="seq 100000")]),
        Reply(calls=[call("output", call=1, offset=300_000)]),
        Reply("Done."),
    )
    agent.run("go")

    cut, rest = results(server.requests[2])
    assert len(cut) <= 30_000 and cut.startswith("1\n2\n") and "100000\n" in cut
    assert "output(call=1" in cut and "\n52000\n" in rest and "\n52000\n" not in cut


def test_a_users_command_is_a_turn_that_calls_no_model(make_agent, server, root):
    agent = make_agent()
    agent.queue.put("echo hi | tee made.txt", is_command=True)
    agent.run()
    assert not server.requests
    server.script(Reply("Seen."))
    agent.run("look")

    assert "The user ran: echo hi | tee made.txt\nhi" in notes(server.requests[0])[0]
    agent.undo.undo()
    agent.undo.undo()
    assert not (root / "made.txt").exists()


def test_the_model_learns_what_changed_under_it_but_never_the_contents(agent, server, root):
    save(root, "a.txt", "old\n")
    save(root, ".env", "A=1\n")
    server.script(
        Reply(calls=[call("read", path="a.txt"), call("shell", command="true")]),
        Reply("Read."),
        Reply("One."),
        Reply("Two."),
    )
    agent.run("first")
    save(root, "a.txt", "by hand\n")
    save(root, ".env", "A=hunter2\n")
    agent.run("second")
    agent.run("third")

    assert notes(server.requests[-1]) == [
        "[tui-agent] Changed since you last read them: a.txt. Changed by the user: .env."
    ]
    assert "hunter2" not in json.dumps(server.requests)


def test_the_model_is_told_of_a_code_only_undo(agent, server, root):
    server.script(
        Reply(calls=[call("write", path="a.txt", content="x")]), Reply("Done."), Reply("OK.")
    )
    agent.run("first")
    agent.undo.undo(code_only=True)
    agent.run("second")

    assert prompts(server.requests[-1]) == ["first", "second"]
    assert "took back changes to: a.txt" in notes(server.requests[-1])[0]


def test_the_lock_survives_a_restart_and_an_undone_read_stops_counting(make_agent, server, root):
    save(root, "a.txt", "one\n")
    overwrite = Reply(calls=[call("write", path="a.txt", content="new\n")])
    server.script(
        Reply(calls=[call("read", path="a.txt")]),
        Reply("Read."),
        overwrite,
        Reply("."),
        overwrite,
        Reply("."),
    )
    first = make_agent()
    first.run("read it")
    first.close()
    save(root, "a.txt", "two\n")
    second = make_agent()
    second.resume()
    second.run("overwrite")
    assert results(server.requests[-1])[-1].startswith("CONFLICT")

    second.undo.undo()
    second.undo.undo()
    second.run("overwrite blind")
    assert "has not been read whole" in results(server.requests[-1])[-1]
    assert (root / "a.txt").read_text() == "two\n"


def test_an_open_conversation_cannot_be_resumed_twice(agent, make_agent, server):
    server.script(Reply("Hi."))
    agent.run("hello")

    with pytest.raises(TuiAgentError, match="open in another"):
        make_agent().resume()


def test_instructions_load_from_both_places_and_follow_no_link_out(
    make_agent, server, root, home, tmp_path
):
    server.respond = lambda body: Reply("OK.")
    save(home, "AGENTS.md", "Be kind.")
    save(root, "AGENTS.md", "Use tabs – always.\r\n".encode("utf-16"))
    make_agent().run("go")
    system = server.requests[-1]["messages"][0]["content"]
    assert "Be kind." in system and "Use tabs – always." in system

    save(tmp_path, "outside.txt", "private words")
    save(root, ".env", "private words")
    for target in (tmp_path / "outside.txt", root / ".env"):
        (root / "AGENTS.md").unlink()
        (root / "AGENTS.md").symlink_to(target)
        make_agent().run("go")
        assert "private words" not in json.dumps(server.requests[-1])


def test_the_key_reaches_no_command_message_store_or_export(
    make_agent, server, root, home, monkeypatch
):
    key = "sk-" + "s3cret" * 5
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("COPY_OF_IT", f"Bearer {key}")
    save(home.parent / "elsewhere", "key.txt", key)
    command = f"env | base64; env; cat {home.parent}/elsewhere/key.txt"
    server.script(Reply(calls=[call("shell", command=command)]), Reply("Done."))
    agent = make_agent(approve="all")
    agent.run(f"my key is {key}")

    output = results(server.requests[1])[0]
    assert "PATH=" in output and "OPENAI_API_KEY" not in output and "COPY_OF_IT" not in output
    assert server.headers[0]["Authorization"] == f"Bearer {key}"
    assert key not in json.dumps(server.requests) + as_markdown(agent.branch) + repr(agent.seen)
    assert not [
        file for file in home.rglob("*") if file.is_file() and key.encode() in file.read_bytes()
    ]


def test_an_export_keeps_text_as_text(agent, server):
    server.script(
        Reply("Plain **words**."),
        Reply("<script>x</script> ![](http://example.invalid/a)"),
        Reply("```\nopen"),
    )
    for prompt in ("```\n# not a heading", "two", "three"):
        agent.run(prompt)
    export = as_markdown(agent.branch)

    assert "````text\n```\n# not a heading\n````" in export
    assert "\n\nPlain **words**.\n\n" in export
    assert "```text\n<script>" in export and "````text\n```\nopen\n````" in export


def test_background_jobs_end_with_the_agent(agent, server):
    server.script(
        Reply(calls=[call("shell", command="sleep 600 & echo $!")]),
        Reply(calls=[call("jobs")]),
        Reply("Done."),
    )
    agent.run("go")
    started, listed = results(server.requests[2])
    sleeper = psutil.Process(int(started.split()[0]))
    assert listed.startswith("1: running")

    agent.close()
    assert not psutil.wait_procs([sleeper], timeout=5)[1] or sleeper.status() == "zombie"


def test_a_model_that_goes_in_circles_is_stopped(agent, server):
    server.respond = lambda body: Reply(calls=[call("read", path="missing")])

    with pytest.raises(TuiAgentError, match="8 times in a row"):
        agent.run("go")
    assert len(server.requests) == 8


def test_a_reply_cut_by_the_output_limit_runs_no_call_and_the_model_is_told(agent, server, root):
    half = raw_call("write", '{"path": "a", "content": "ha')
    server.script(Reply("Writing.", calls=[half], cut_off=True), Reply("Smaller."))
    agent.run("go")

    assert not (root / "a").exists()
    assert "output limit" in notes(server.requests[1])[0]
