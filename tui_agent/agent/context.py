"""Measuring how full the model's context is, and making room in it."""

import json
from collections.abc import Callable, Sequence

from tui_agent.agent.branch import Branch, Entry, Prompt, Reply, Result, Summary, as_messages
from tui_agent.model.types import AssistantMessage, Request, ToolMessage, ToolSpec, UserMessage
from tui_agent.tools.call import MAX_OUTPUT_CHARS
from tui_agent.tools.output import cut_middle

FULL = 0.8  # of the window; the rest is left for the reply
KEPT = 0.15  # of the window stays word for word beside a summary
_MOST_KEPT = 0.5  # when that is what the results which the model has yet to see take
_SUMMARY = 0.15
_PIECE = 0.5  # of the window goes into one request for a summary
_BYTES_PER_TOKEN = 3  # fewer than is usual, so that guesses run high
_MESSAGE_TOKENS = 12
_LEAST_OUTPUT_CHARS = 500

_SUMMARIZE = """\
Summarize this conversation between a user and a coding agent, so that the agent can carry on \
from the summary alone. Keep the user's requests and constraints in their words, decisions, the \
paths of files read and changed, errors still open, and what remains to be done. Use at most \
{words} words, and write only the summary."""


def _tokens(*texts: str) -> int:
    size = sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
    return size // _BYTES_PER_TOKEN + _MESSAGE_TOKENS


def _entry_tokens(entry: Entry) -> int:
    if not isinstance(entry, Reply):
        return _tokens(entry.text)
    message = entry.message
    reasoning = message.reasoning if message.calls else ""  # only then is it sent back
    return _tokens(message.text, reasoning, *(call.name + call.arguments for call in message.calls))


def overhead_tokens(system: str, tools: Sequence[ToolSpec]) -> int:
    return _tokens(system, *(tool.description + json.dumps(tool.parameters) for tool in tools))


def tokens_in_use(branch: Branch, overhead: int) -> int:
    """The server's last count, plus a guess for what came after it."""
    summary, entries, older = branch.in_context()
    sizes = [_entry_tokens(entry) for entry in entries]
    guess = overhead + sum(sizes) + (_entry_tokens(summary) if summary else 0)
    for at in range(len(entries) - 1, older - 1, -1):
        if isinstance(entry := entries[at], Reply) and entry.tokens:
            # A server that silently truncates counts only what it kept.
            return max(entry.tokens + sum(sizes[at + 1 :]), guess * 2 // 3)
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
    for entry in reversed(branch.in_context()[1]):
        tokens += _entry_tokens(entry)
        if isinstance(entry, Reply):
            if entry.message.calls and KEPT < tokens / window <= _MOST_KEPT:
                return tokens / window
            break
    return KEPT


def summarize(
    branch: Branch, window: int, keep: float, ask: Callable[[Request], str]
) -> Summary | None:
    """None if there is nothing to sum up. Long histories go piece by piece."""
    earlier, entries, _ = branch.in_context()
    start = _start_of_kept(entries, int(window * keep))
    if start == 0:
        return None
    most_chars = int(window * _SUMMARY * _BYTES_PER_TOKEN)
    system = _SUMMARIZE.format(words=min(1500, most_chars // 8))
    text = earlier.text if earlier else ""
    for piece in _pieces(entries[:start], int(window * _PIECE)):
        so_far = f"Summary of the start:\n{text}\n\nIt goes on:\n\n" if text else ""
        text = cut_middle(ask(Request(system, [UserMessage(so_far + piece)])), most_chars)
    return Summary(text, len(entries) - start)


def _start_of_kept(entries: Sequence[Entry], room: int) -> int:
    """Never between a call and its result, and never after an unanswered prompt."""
    start = len(entries)
    unanswered = True
    for at in range(len(entries) - 1, -1, -1):
        entry = entries[at]
        room -= _entry_tokens(entry)
        if room < 0 and not (unanswered and isinstance(entry, Prompt)):
            break
        unanswered &= not isinstance(entry, Reply | Prompt)
        if not (isinstance(entry, Result) and entry.call_id):
            start = at
    return start


def _pieces(entries: Sequence[Entry], most_tokens: int) -> list[str]:
    pieces = [""]
    for message in as_messages(entries):
        match message:
            case AssistantMessage():
                calls = (f"\n{c.name}({cut_middle(c.arguments, 600)})" for c in message.calls)
                line = f"Agent: {message.text}{''.join(calls)}"
            case ToolMessage():
                line = f"Result: {cut_middle(message.text, 1500)}"
            case UserMessage():
                line = f"User: {message.text}"
        line = cut_middle(line, most_tokens) + "\n\n"
        if pieces[-1] and _tokens(pieces[-1], line) > most_tokens:
            pieces.append("")
        pieces[-1] += line
    return pieces
