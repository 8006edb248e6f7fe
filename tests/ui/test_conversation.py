import asyncio
import subprocess
import sys
import threading

import pytest
from textual import events

from tests.support.model_server import Reply, call, refusal
from tests.support.project import save
from tests.support.requests import prompts

LINES = "".join(f"line {n}\n" for n in range(20))
EDIT = call("edit", path="a.txt", old_string="line 3\n", new_string="three\n")


async def test_an_edit_is_shown_undone_redone_and_merged(open_app, server, root):
    save(root, "a.txt", LINES)
    server.script(Reply(calls=[EDIT]), Reply("All **done**."))
    async with open_app() as user:
        await user.sends("spell it")
        await user.sees("All done.")
        await user.sees("+ three")
        await user.sends("/effects")
        await user.sees("[succeeded, file_snapshot]")

        await user.sends("/undo")
        await user.sees("Undo turn 1")
        assert (root / "a.txt").read_text() == LINES
        assert "All done." not in user.screen and user.draft == ""
        await user.presses("up")
        assert user.draft == "spell it"
        await user.presses("ctrl+c")
        await user.sends("/redo")
        await user.sees("All done.")

        save(root, "a.txt", (root / "a.txt").read_text() + "mine\n")
        await user.sends("/undo")
        await user.sees("1 conflict")
        await user.presses("enter")
        await user.sees(lambda: (root / "a.txt").read_text() == LINES + "mine\n")
    assert len(server.requests) == 2


async def test_the_queue_shows_each_fate_and_can_be_edited_held_and_dropped(open_app, server):
    release = threading.Event()
    server.script(
        Reply("Working", calls=[call("read", path=".")], hold=release),
        Reply("First."),
        Reply("Second."),
    )
    async with open_app() as user:
        await user.sends("go")
        await user.sees("Working")
        await user.presses(*"later", "ctrl+l")
        for text in ("unwanted", "typo"):
            await user.sends(text)
        await user.sees("3 messages queued")
        # The title changes at once, and the strip grows with the next layout.
        await user.sees("held until the turn ends")
        await user.sees("goes at the next gap")
        await user.presses("up")
        await user.sees(lambda: user.draft == "typo")
        await user.presses("backspace", "e", "d", "enter")
        await user.sees("queued: typed")
        await user.presses("tab", "up", "d")
        await user.sees("Dropped from the queue: unwanted")
        release.set()
        await user.sees("Second.")

        assert "delivered mid-turn" in user.screen
        await user.sees(lambda: user.main.composer.has_focus)
    assert prompts(server.requests[1]) == ["go", "typed"]
    assert prompts(server.requests[2]) == ["go", "typed", "later"]


async def test_escape_interrupts_and_returns_the_queue_to_the_input(open_app, server):
    server.script(Reply("So far", hold=threading.Event()))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("So far")
        await user.sends("waiting")
        await user.presses(*"draft", "escape")
        await user.sees("Interrupted.")

        assert user.draft == "waiting\n\ndraft" and "So far" in user.screen
    assert len(server.requests) == 1


async def test_undo_interrupts_a_running_turn_first(open_app, server, root):
    save(root, "a.txt", LINES)
    server.script(Reply(calls=[EDIT]), Reply("Still going", hold=threading.Event()))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("Still going")
        await user.sends("/undo")
        await user.sees("Undo turn 1")

        assert (root / "a.txt").read_text() == LINES and "Still going" not in user.screen


async def test_a_prompt_typed_right_behind_an_undo_comes_after_it(open_app, server):
    server.script(Reply("One."), Reply("Two."))
    async with open_app() as user:
        await user.sends("first")
        await user.sees("One.")
        await user.waits_for_the_agent()
        for key in "/undo\rsecond\r":
            user.app.post_message(events.Key("enter" if key == "\r" else key, key))
        await user.sees("Two.")

    assert prompts(server.requests[1]) == ["second"]


async def test_a_failure_keeps_the_message_and_retry_sends_it(open_app, server):
    server.script(refusal(401, "Incorrect key"), Reply("Here."))
    async with open_app() as user:
        await user.sends("precious")
        await user.sees("/retry")
        await user.sends("/retry")
        await user.sees("Here.")
    assert prompts(server.requests[1]) == ["precious"]


async def test_a_retry_is_visible_and_voids_the_half_reply(open_app, server):
    server.script(Reply("Half a reply", drop=True), Reply("Whole."))
    async with open_app(retry_seconds=(0,)) as user:
        await user.sends("go")
        await user.sees("Whole.")

        assert "dropped before" in user.screen and "Half a reply" not in user.screen


async def test_markup_and_escapes_show_as_text(open_app, server):
    nasty = "[/x] [bold]b \x1b[31m"
    server.script(Reply(nasty, calls=[call("shell", command=f"echo '{nasty}'")]), Reply("Done."))
    async with open_app(approve="edits") as user:
        await user.sends("[/x] [bold]")
        await user.sees("Run this command?")
        assert user.screen.count("[/x] [bold]b ␛[31m") == 3
        await user.presses("ctrl+y")
        await user.sees("Done.")
        await user.sends("/resume")
        await user.sees("1  [/x] [bold]")
        assert "\x1b" not in user.screen


async def test_the_view_stays_put_while_streaming_through_a_resize_and_a_refocus(open_app, server):
    release = threading.Event()
    paragraphs = "".join(f"Paragraph {n}.\n\n" for n in range(100))
    server.script(
        Reply(paragraphs, calls=[call("read", path=".")], hold=release), Reply("The end.")
    )
    async with open_app() as user:
        await user.sends("go")
        await user.sees("Paragraph 99.")
        await user.presses("pageup", "pageup")
        await user.sees(lambda: "Paragraph 99." not in user.screen)
        top = user.screen.split()[:2]
        await user.pilot.resize_terminal(80, 24)
        user.app.post_message(events.AppBlur())
        user.app.post_message(events.AppFocus())
        release.set()
        await user.waits_for_the_agent()

        assert user.screen.split()[:2] == top and "The end." not in user.screen
        await user.presses(*["pagedown"] * 4)
        await user.sees("The end.")


async def test_continue_new_resume_compact_and_export(open_app, server, root):
    server.respond = lambda body: Reply(
        f"About {prompts(body)[-1]}." if body.get("tools") else "Gist."
    )
    async with open_app() as user:
        await user.sends("apples")
        await user.sees("About apples.")
        await user.types("an unsent draft")
    async with open_app(latest=True) as user:
        await user.sees("About apples.")
        assert user.draft == "an unsent draft"
        await user.presses("ctrl+c")
        await user.sends("/new")
        await user.sees("new conversation")
        await user.sends("pears")
        await user.sees("About pears.")
        assert "About apples" not in user.screen
        await user.sends("/resume")
        await user.sees("Type to search")
        await user.sends("appl")
        await user.sees("About apples.")
        await user.sends("/compact")
        await user.sees("were summarized")
        await user.sends("/export out.md")
        await user.sees("Saved as")
        await user.sends("/export out.md")
        await user.sees("Cannot save")

    assert "About apples." in (root / "out.md").read_text()


async def test_a_shell_command_of_the_users_is_shown_and_undone(open_app, server, root):
    async with open_app() as user:
        await user.sends("!echo made-$((6*7)) | tee made.txt")
        await user.sees("│ made-42")
        await user.waits_for_the_agent()
        await user.sends("/undo")
        await user.sees(lambda: user.app.screen is not user.main or "Undo turn 1" in user.screen)
        await user.presses("enter")  # with no witness, it shows its plan first
        await user.sees(lambda: not (root / "made.txt").exists())
    assert not server.requests


async def test_the_status_line_says_when_commands_are_not_covered(
    open_app, server, root, monkeypatch
):
    monkeypatch.setenv("HOME", str(root))
    async with open_app() as user:
        await user.sees("commands not covered")
        await user.sees("the home folder")


@pytest.mark.parametrize("noticed_by", ["files", "focus", "next prompt"])
async def test_the_transcript_follows_an_undo_from_another_terminal(
    open_app, server, root, noticed_by
):
    save(root, "a.txt", LINES)
    server.script(Reply("Kept."), Reply(calls=[EDIT]), Reply("Taken back."), Reply("Next."))
    async with open_app() as user:
        for prompt, reply in (("first", "Kept."), ("second", "Taken back.")):
            await user.sends(prompt)
            await user.sees(reply)
            await user.waits_for_the_agent()
        only = [] if noticed_by == "files" else ["--conversation-only"]
        command = [sys.executable, "-m", "tui_agent", "undo", *only]
        await asyncio.to_thread(subprocess.run, command, cwd=root, check=True)
        if noticed_by == "focus":
            user.app.post_message(events.AppFocus())
        elif noticed_by == "next prompt":
            await user.sends("third")
            await user.sees("Next.")
        await user.sees("from outside this screen")

        assert "Kept." in user.screen and "Taken back." not in user.screen


async def test_a_code_only_undo_from_another_terminal_reaches_the_timeline(open_app, server, root):
    save(root, "a.txt", LINES)
    server.script(Reply(calls=[EDIT]), Reply("Done."))
    async with open_app(size=(140, 30)) as user:
        await user.sends("go")
        await user.sees("M a.txt")
        await user.waits_for_the_agent()
        await user.sees(lambda: user.app.driver.session.project.recorder.coverage.progress is None)
        command = [sys.executable, "-m", "tui_agent", "undo", "--code-only"]
        await asyncio.to_thread(subprocess.run, command, cwd=root, check=True)

        await user.sees("↶ Undo the files")


async def test_what_is_kept_against_a_kill_is_messages_and_never_half_a_draft(open_app, server):
    def kept():
        return user.app.driver.session.store.value("SELECT text FROM unsent")

    server.script(Reply("Working", hold=threading.Event()))
    async with open_app() as user:
        await user.sends("go")
        await user.sees("Working")
        await user.types("half a dra")
        user.main.queue.put("waiting")
        await user.sees(kept)
        assert kept() == "waiting"

        await user.presses("escape")
        await user.sees(lambda: kept() == "waiting\n\nhalf a dra")


async def queues_behind_a_turn(user, server, *lines):
    server.script(Reply("Working", hold=threading.Event()))
    server.respond = lambda body: Reply("Noted.")
    await user.sends("go")
    await user.sees("Working")
    for count, line in enumerate(lines, 1):
        await user.sends(line)
        await user.sees(lambda count=count: len(user.main.queue) == count)


async def sends_again(user, line):
    await user.presses("up")
    await user.sees(lambda: user.draft == line)
    await user.presses("enter")
    await user.waits_for_the_agent()


@pytest.mark.parametrize("stop", ["escape", "undo", "restart"])
async def test_a_message_queued_behind_a_command_never_runs_as_shell(open_app, server, root, stop):
    save(root, "d.md", "needed\n")

    async def sends_both():
        await user.sees("set aside: !touch ran")
        await user.waits_for_the_agent()
        assert user.draft == "rm d.md if nothing uses it"
        await user.presses("enter")
        await user.sees("Noted.")
        await sends_again(user, "!touch ran")
        await user.sees((root / "ran").exists)

    async with open_app() as user:
        await queues_behind_a_turn(user, server, "!touch ran", "rm d.md if nothing uses it")
        if stop != "restart":
            await (user.presses("escape") if stop == "escape" else user.sends("/undo"))
            await sends_both()
    if stop == "restart":
        async with open_app(latest=True) as user:
            await sends_both()
    assert (root / "d.md").exists()
    assert prompts(server.requests[-1])[-1] == "rm d.md if nothing uses it"


async def test_returned_commands_swallow_no_neighbour_and_keep_their_order(open_app, server):
    async with open_app() as user:
        await queues_behind_a_turn(user, server, "run it", "/review a", "/init b", "!echo c", "too")
        await user.presses("escape")
        await user.sees("3 set aside")
        assert user.draft == "run it\n\ntoo"
        await user.presses("ctrl+c")
        for line in ("/review a", "/init b", "!echo c"):
            await sends_again(user, line)
        await user.no_longer_sees("set aside")


@pytest.mark.parametrize(("queued", "draft"), [("!echo a", "prose"), ("prose", "!echo a")])
async def test_a_draft_and_what_returns_stay_apart_if_one_is_a_command(
    open_app, server, queued, draft
):
    async with open_app() as user:
        await queues_behind_a_turn(user, server, queued)
        await user.presses(*draft, "escape")
        await user.sees(f"set aside: {queued}")
        assert user.draft == draft
        await user.presses("tab", "e")
        await user.sees(f"set aside: {draft}")
        assert user.draft == queued


async def test_what_two_instances_left_unsent_stays_apart(open_app, server):
    async with open_app() as first, open_app() as second:
        second.main.composer.insert("!echo a")
        first.main.composer.insert("prose")
    async with open_app() as user:
        await user.sees("set aside: !echo a")
        assert user.draft == "prose"
