import threading

from tests.support.model_server import ModelServer, Reply, call, refusal
from tui_agent.agent.settings import load_settings


async def test_with_no_model_the_screen_says_how_and_keeps_the_message(open_app):
    async with open_app() as user:
        await user.sees("/setup")
        assert "/demo" in user.screen
        await user.sends("hello")
        await user.sees(lambda: user.draft == "hello")


async def test_setup_lists_tests_and_saves_and_a_wrong_key_is_asked_again(open_app, home):
    key = "right-" + "k" * 20
    with ModelServer() as server:
        server.script(
            refusal(401, "Incorrect key"),
            Reply(calls=[call("read", path="x")]),
            Reply("Hello there."),
            Reply("Switched."),
        )
        async with open_app() as user:
            await user.sends("/setup")
            await user.sees("Where does your model run?")
            await user.sends("another")
            for typed in ("wrong", key):
                await user.sees("The server's URL")
                await user.sends(server.url)
                await user.sees("The API key")
                assert not (home / "config.toml").exists()
                await user.types(typed)
                assert typed not in user.screen
                await user.presses("enter")
                await user.sees("Which model?")
                await user.presses("enter")
            await user.sees("scripted is ready")
            await user.sends("hi")
            await user.sees("Hello there.")
            await user.sends("/model bigger")
            await user.sends("again")
            await user.sees("Switched.")

        assert server.headers[-1]["Authorization"] == f"Bearer {key}"
        assert server.requests[-1]["model"] == "bigger"
        assert (load_settings().model, load_settings().base_url) == ("scripted", server.url)


async def test_a_url_typed_at_the_first_step_is_the_server(open_app):
    with ModelServer() as server:
        server.script(Reply(calls=[call("read", path="x")]))
        async with open_app() as user:
            for screen, typed in [
                ("Ask for", "/setup"),
                ("Where does", server.url),
                ("API key", ""),
                ("Which model?", ""),
            ]:
                await user.sees(screen)
                await user.sends(typed)
            await user.sees("scripted is ready")

    assert load_settings().base_url == server.url


async def test_escape_leaves_setup_while_the_server_is_silent(open_app, home):
    with ModelServer() as server:
        server.script(Reply(stall=threading.Event()))
        async with open_app() as user:
            for screen, typed in [
                ("Ask for", "/setup"),
                ("Where does", "another"),
                ("server's URL", server.url),
                ("API key", ""),
                ("Which model?", ""),
            ]:
                await user.sees(screen)
                await user.sends(typed)
            await user.sees("Testing scripted")
            await user.presses("escape")
            await user.sees(lambda: user.app.screen is user.main)

    assert not (home / "config.toml").exists()
