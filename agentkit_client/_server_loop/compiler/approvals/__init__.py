"""Approval of tool calls: the gate that stands before them, its worker and its reader."""
