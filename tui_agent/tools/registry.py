"""Moved to `base`."""

from tui_agent.tools.base import ToolRegistry

__all__ = ["ToolRegistry"]
