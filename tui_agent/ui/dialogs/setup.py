"""Connecting a model: provider, address, key, model, a test, and only then the settings file."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace
from textual.app import App

from tui_agent.agent import probe
from tui_agent.agent.settings import Settings, settings_path
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.presets import PRESETS, preset_for
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Endpoint, ModelError
from tui_agent.tools.base import Tool
from tui_agent.ui.dialogs.picker import LinePrompt, Picker, PickerItem, Popup

_Value = TypeVar("_Value")
_OTHER = "other"
_NOT_A_URL = "Start with http:// or https://."
CONNECTION = ("provider", "base_url", "protocol", "api_key", "api_key_env", "model")


async def _answer(app: App[Any], dialog: Popup[str]) -> str:
    if (answer := await app.push_screen_wait(dialog)) is None:
        raise Interrupted
    return answer


async def _ask_server(
    app: App[Any], doing: str, endpoint: Endpoint, work: Callable[[RemoteModel, Interrupt], _Value]
) -> _Value:
    """Shows what it waits for. Esc gives up at once."""
    interrupt = Interrupt()
    outcome: concurrent.futures.Future[_Value] = concurrent.futures.Future()

    def ask() -> None:
        outcome.set_running_or_notify_cancel()
        try:
            with contextlib.closing(RemoteModel(endpoint)) as model:
                outcome.set_result(work(model, interrupt))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # a silent server must not hold up quitting
    answer = asyncio.wrap_future(outcome)
    waiting: Popup[None] = Popup(doing, "Waiting for the server…")

    def give_up(_: None) -> None:
        answer.cancel()

    await app.push_screen(waiting, give_up)
    await asyncio.wait([answer])
    if answer.cancelled():
        interrupt.set()
        raise Interrupted
    await waiting.dismiss()
    return answer.result()


async def pick_model(app: App[Any], endpoint: Endpoint) -> str:
    """From the server's own list. Raises `Interrupted` if the user gives up."""
    names: list[str] = []
    problem = ""
    try:
        names = await _ask_server(
            app, "Listing models", endpoint, lambda model, _: model.list_models()
        )
    except ModelError as error:
        problem = str(error)
    choices = [PickerItem(name, name) for name in names]
    how = "Pick one, or type a name." if choices else "Type the model's name."
    return await _answer(app, Picker("Which model?", choices, how, problem, free_text=True))


async def set_up(app: App[Any], current: Settings, tools: Sequence[Tool] = ()) -> Settings:
    """Raises `Interrupted` if the user gives up. Only the address they choose is contacted."""
    choices = [PickerItem(name, each.title, each.base_url) for name, each in PRESETS.items()]
    choices.append(PickerItem(_OTHER, "Another server", "any with an OpenAI-compatible URL"))
    how = "Pick one, or type its URL."
    name = await _answer(app, Picker("Where does your model run?", choices, how, free_text=True))
    preset = PRESETS.get(name)
    url = preset.base_url if preset else "" if name == _OTHER else name
    variable = (preset or preset_for(Endpoint(url, ""))).key_variable
    key = f"${variable}" if variable and not url.startswith("http://") else ""
    has_fixed_url = bool(preset and url and key)
    asks_url = not has_fixed_url and (name != url or not _is_url(url))
    problem = _NOT_A_URL if asks_url and name == url else ""
    while True:
        if asks_url:
            url = await _answer(
                app, LinePrompt("The server's URL", "It usually ends in /v1.", url, problem)
            )
            problem = "" if _is_url(url) else _NOT_A_URL
            if problem:
                continue
        asks_url = not has_fixed_url  # should the test fail
        key = await _ask_key(app, key, problem)
        settings = replace(
            current.without_profile(),
            provider=name if preset else "",
            base_url="" if preset and url == preset.base_url else url,
            protocol=None,
            api_key="" if key.startswith("$") else key,
            api_key_env=key[1:] if key.startswith("$") else "",
        )
        settings = replace(settings, model=await pick_model(app, settings.own_endpoint()))
        test = partial(probe.calls_tools, tools=tools)
        try:
            works = await _ask_server(
                app, f"Testing {settings.model}", settings.own_endpoint(), test
            )
        except ModelError as error:
            problem = str(error)
            continue
        anyway = [PickerItem("back", "Go back"), PickerItem("save", "Save it anyway")]
        if (
            works
            or await _answer(app, Picker("No tool call", anyway, probe.NO_TOOL_CALL)) == "save"
        ):
            return settings


def _is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


async def _ask_key(app: App[Any], key: str, problem: str) -> str:
    how = (
        "Give a $VARIABLE that holds it, or paste it, or leave this empty if none is needed. "
        f"A pasted key is saved in {settings_path()}, readable by you only."
    )
    while True:
        key = await _answer(app, LinePrompt("The API key", how, key, problem, secret=True))
        if not key.startswith("$") or os.environ.get(key[1:]):
            return key
        problem = f"{key} is not set in this terminal."
