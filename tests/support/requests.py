"""Reading what the scripted server was sent."""


def said(request, role):
    return [each["content"] for each in request["messages"] if each["role"] == role]


def prompts(request):
    """The user's own messages, without the program's notes."""
    return [text for text in said(request, "user") if not text.startswith("[tui-agent]")]


def notes(request):
    return [text for text in said(request, "user") if text.startswith("[tui-agent]")]


def results(request):
    return said(request, "tool")
