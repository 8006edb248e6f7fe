"""A stored conversation as the events that made it, and as Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tui_agent.agent import events
from tui_agent.agent.branch import Branch, Prompt, Reply, Result, Summary
from tui_agent.agent.calls import finished_event, started_event
from tui_agent.history import Status, ToolCallRecord, timeline
from tui_agent.printable import fenced


def replay(branch: Branch) -> Iterator[events.Event]:
    if not branch.entries:
        return
    conversation = branch.conversation
    turns = timeline.turns(conversation.store, conversation.id, branch.turns[0])
    records = {call.id: call for turn in turns for call in turn.calls}
    children = defaultdict(list)
    for each in records.values():
        children[each.parent].append(each)
    said = zip(branch.turns, branch.entries, strict=True)
    last_said = {turn: entry for turn, entry in said if isinstance(entry, Prompt | Reply)}
    answered = {
        t for t, last in last_said.items() if isinstance(last, Reply) and not last.message.calls
    }
    # Format 1 kept no times, so there a turn with no end says nothing.
    unended = {t.id for t in turns if t.ended is None and all(c.started for c in t.calls)}
    for turn, following, entry in zip(
        branch.turns, [*branch.turns[1:], 0], branch.entries, strict=True
    ):
        match entry:
            case Prompt():
                yield events.MessageDelivered(turn, entry.text, entry.mid_turn)
            case Reply(message):
                if message.reasoning:
                    yield events.ReasoningStreamed(turn, message.reasoning)
                if message.text:
                    yield events.TextStreamed(turn, message.text)
                yield events.ReplyFinished(turn, message.text)
            case Result():
                if record := records.get(entry.record):
                    yield started_event(record, by_user=entry.call_id is None)
                    yield from _nested(record.id, children)
                    yield finished_event(turn, record.id, entry.ok, entry.text, record)
            case Summary():
                yield events.Compacted(turn, entry.text)
        if turn != following and turn in unended and turn not in answered:
            yield events.Notice(f"Turn {turn} was cut off before it ended.", "warning")


def _nested(
    call: int, children: Mapping[int | None, list[ToolCallRecord]]
) -> Iterator[events.Event]:
    """What they answered is not stored, only what they did."""
    for child in children.get(call, ()):
        if child.tool != "hook" or child.file_effects:
            yield started_event(child)
            yield from _nested(child.id, children)
            ok = child.status is not Status.FAILED
            yield finished_event(child.turn_id, child.id, ok, "", child)


def as_markdown(branch: Branch) -> str:
    parts = [f"# Conversation {branch.conversation.id}"]
    for event in replay(branch):
        match event:
            case events.MessageDelivered():
                parts += [f"## You (turn {event.turn})", fenced(event.text), "## Agent"]
            case events.TextStreamed():
                # A reply is Markdown already; only raw HTML and images could act when opened.
                parts.append(_inert(event.text))
            case events.CallStarted():
                parts.append(fenced(f"{event.tool} {event.summary}"))
            case events.CallFinished():
                parts.append(fenced(event.text))
            case events.Compacted():
                parts += ["Compacted to:", fenced(event.summary)]
    return "\n\n".join(parts) + "\n"


def _inert(markdown: str) -> str:
    """As it is when it is plain Markdown that closes its own fences, else as a block of text."""
    from markdown_it import MarkdownIt

    *tokens, last = MarkdownIt().parse(markdown + "\n\n---\n")
    kinds = {each.type for token in tokens for each in (token, *(token.children or ()))}
    is_plain = last.type == "hr" and not kinds & {"html_block", "html_inline", "image"}
    return markdown.strip() if is_plain else fenced(markdown)
