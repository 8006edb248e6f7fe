"""Measuring how full the model's context is, and making room in it."""

import json
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tui_agent.agent.branch import (
    BYTES_PER_TOKEN,
    MESSAGE_TOKENS,
    Branch,
    Entry,
    Messages,
    Prompt,
    Reply,
    Result,
    Summary,
    text_of,
    tokens_in,
    tokens_of,
)
from tui_agent.errors import TuiAgentError
from tui_agent.history import Standing, timeline
from tui_agent.model.types import AssistantMessage, Request, ToolMessage, ToolSpec, UserMessage
from tui_agent.printable import encodable
from tui_agent.tools.call import MAX_OUTPUT_CHARS
from tui_agent.tools.output import cut_middle

FULL = 0.8  # of the window; the rest is left for the reply
KEPT = 0.15  # of the window stays word for word beside a summary
_MOST_KEPT = 0.5  # when that is what the results which the model has yet to see take
_SUMMARY = 0.15
_PIECE = 0.5  # of the window goes into one request for a summary
_LEAST_OUTPUT_CHARS = 500

_PROMPTS = 0.1  # of the window holds the user's own words, beside a summary
_MOST_PROMPT_CHARS = 60_000
_FILES = 0.02
_SUMMARIZE = """\
Summarize the conversation so far, so that the agent can carry on from the summary alone. Call no \
tools. Write only the summary, in at most {words} words, under these headings:
Task: what the user wants, with every constraint.
Done: what was done, and how it was checked.
Learnt: decisions, errors, and the paths and names that matter.
Next: what remains, starting with what was under way."""


def overhead_tokens(system: str, tools: Sequence[ToolSpec]) -> int:
    return tokens_in(system, *(tool.description + json.dumps(tool.parameters) for tool in tools))


def tokens_in_use(branch: Branch, overhead: int) -> int:
    """The server's last count, plus a guess for what came after it."""
    entries, older, guess = branch.context, branch.older, overhead + branch.guessed_tokens
    for at in range(len(entries) - 1, older - 1, -1):
        if isinstance(entry := entries[at], Reply) and entry.tokens:
            # A server that silently truncates counts only what it kept.
            return max(entry.tokens + sum(map(tokens_of, entries[at + 1 :])), guess * 2 // 3)
    return guess


def output_limit(window: int | None, calls: int = 1) -> int:
    """In characters, for each of a reply's calls: about a fifth of the window for one answer,
    and a third for all of them."""
    if window is None:
        return MAX_OUTPUT_CHARS
    share = max(_LEAST_OUTPUT_CHARS, window * 5 // 4 // calls)
    return min(MAX_OUTPUT_CHARS, window * 3 // 4, share)


def share_to_keep(branch: Branch, window: int) -> float:
    """Results summed up before the model has seen them would only be asked for again."""
    tokens = 1  # against rounding
    for entry in reversed(branch.context):
        tokens += tokens_of(entry)
        if isinstance(entry, Reply):
            if entry.message.calls and KEPT < tokens / window <= _MOST_KEPT:
                return tokens / window
            break
    return KEPT


def summarize(
    branch: Branch,
    window: int,
    keep: float,
    usual: Callable[[int], Request],
    ask: Callable[[Request], str | None],
    focus: str = "",
) -> Summary | None:
    """None if there is nothing to sum up. `usual` gives the request that the context would make up
    to an entry, and `ask` gives None for an answer that cannot be used."""
    earlier, entries = branch.summary, branch.context
    start = _start_of_kept(entries, int(window * keep))
    if start == 0:
        return None
    most_chars = int(window * _SUMMARY * BYTES_PER_TOKEN)
    order = _SUMMARIZE.format(words=min(1500, most_chars // 8))
    order += f"\nThe user adds: {focus}" if focus else ""
    # Asked at the end of the usual request, whose prefix the provider has cached.
    request = usual(start)
    overhead = overhead_tokens(request.system, request.tools)
    size = tokens_in_use(branch, overhead) - sum(map(tokens_of, entries[start:]))
    messages = [*request.messages, UserMessage(f"[tui-agent] {order}")]
    fits = size < window * (1 - _SUMMARY)
    text = ask(replace(request, messages=messages, may_call=False)) if fits else None
    if text is None:
        text = earlier.text if earlier else ""
        for piece in _pieces(entries[:start], int(window * _PIECE)):
            so_far = f"Summary of the start:\n{text}\n\nIt goes on:\n\n" if text else ""
            if (text := ask(Request(order, [UserMessage(so_far + piece)]))) is None:
                raise TuiAgentError(
                    "The model's summary was empty or cut off, so nothing was compacted."
                )
            text = cut_middle(text, most_chars)
    prompts = [*(earlier.prompts if earlier else ())]
    prompts += [text_of(each) for each in entries[:start] if isinstance(each, Prompt)]
    return Summary(
        cut_middle(text, most_chars),
        len(entries) - start,
        _within(prompts, min(_MOST_PROMPT_CHARS, int(window * _PROMPTS * BYTES_PER_TOKEN))),
        _within(_changed_files(branch), int(window * _FILES * BYTES_PER_TOKEN)),
    )


def _within(texts: Sequence[str], room: int) -> tuple[str, ...]:
    """The first, which set the task, and as many of the latest as fit."""
    if not texts:
        return ()
    first, latest = cut_middle(texts[0], room // 2 if texts[1:] else room), list[str]()
    room -= len(first)
    for text in reversed(texts[1:]):
        if latest and len(text) > room:
            break
        latest.append(cut_middle(text, room))
        room -= len(latest[-1]) + MESSAGE_TOKENS
    return first, *reversed(latest)


def _changed_files(branch: Branch) -> list[str]:
    """The least recently changed first."""
    conversation, paths = branch.conversation, [*(branch.summary.files if branch.summary else ())]
    first = branch.summary_turn or branch.turns[0]
    paths += [
        conversation.store.workspace.shown(effect.path)
        for turn in timeline.turns(conversation.store, conversation.id, first)
        for effect in turn.file_effects
        if effect.standing is not Standing.UNDONE and (effect.before.hash or effect.after.hash)
    ]
    return [encodable(path) for path in dict.fromkeys(reversed(paths))][::-1]


def _start_of_kept(entries: Sequence[Entry], room: int) -> int:
    """Never between a call and its result, and never after an unanswered prompt."""
    start = len(entries)
    unanswered = True
    for at in range(len(entries) - 1, -1, -1):
        entry = entries[at]
        room -= tokens_of(entry)
        if room < 0 and not (unanswered and isinstance(entry, Prompt)):
            break
        unanswered &= not isinstance(entry, Reply | Prompt)
        if not (isinstance(entry, Result) and entry.call_id):
            start = at
    return start


def _pieces(entries: Sequence[Entry], most_tokens: int) -> list[str]:
    pieces = [""]
    for message in Messages().with_more(entries):
        match message:
            case AssistantMessage():
                calls = (f"\n{c.name}({cut_middle(c.arguments, 600)})" for c in message.calls)
                line = f"Agent: {message.text}{''.join(calls)}"
            case ToolMessage():
                line = f"Result: {cut_middle(message.text, 1500)}"
            case UserMessage():
                line = f"User: {message.text}"
        line = cut_middle(line, most_tokens) + "\n\n"
        if pieces[-1] and tokens_in(pieces[-1], line) > most_tokens:
            pieces.append("")
        pieces[-1] += line
    return pieces
