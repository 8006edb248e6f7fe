"""Reading what the scripted server was sent."""


def said(request, role):
    return [each["content"] for each in request["messages"] if each["role"] == role]


def prompts(request):
    """The user's own messages, without the program's notes."""
    return [text for text in said(request, "user") if not text.startswith("[tui-agent]")]


def notes(request):
    """The program's notes, but for the one that sets the scene."""
    ours = [text for text in said(request, "user") if text.startswith("[tui-agent]")]
    return [text for text in ours if not text.startswith("[tui-agent] Today is")]


def wants_summary(request):
    return not request.get("tools") or "] Summarize the" in str(request["messages"][-1])


def results(request):
    return said(request, "tool")
