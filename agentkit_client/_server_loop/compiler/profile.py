"""What a release of Conductor gets wrong, which decides the rewrites that it gets."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ServerProfile:
    """One flag for each fault of a server. A true flag turns on the workaround for that fault.

    The defaults suit every release that has been tested. Pass your own as
    `AgentRuntime(profile=...)` only for a server that you know to be fixed: with a flag off, the
    feature is left to the server, and nothing checks that the server carries it out. All the
    processes that serve an agent need the same profile, since it decides which workers there are.
    It concerns only agents with `on_server=True`.

    Attributes:
        skips_first_member: A round robin begins with its second member.
        loses_json_between_members: A member's JSON answer reaches the next member as `{}`.
        ignores_bare_timeout: An agent with no tools and no guardrails has no timeout.
        ignores_input_guardrails: No prompt is checked.
        ignores_parallel_synthesis: The model of a parallel team is never called.
        ignores_handoff_termination: A handoff team checks no stop condition.
        continues_cut_answers: With a guardrail, an answer that reached its token limit is
            continued, and only its last part is kept.
        drops_openai_temperature: OpenAI is sent no temperature. This only logs a warning.
    """

    skips_first_member: bool = True
    loses_json_between_members: bool = True
    ignores_bare_timeout: bool = True
    ignores_input_guardrails: bool = True
    ignores_parallel_synthesis: bool = True
    ignores_handoff_termination: bool = True
    continues_cut_answers: bool = True
    drops_openai_temperature: bool = True


# Oldest first. `tests/server_loop/live/test_faults.py` shows each fault on a running server.
RELEASES = ("3.32.1", "3.32.3")
