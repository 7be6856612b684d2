"""What a release of Conductor gets wrong or lacks, which decides the workarounds that it gets."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ServerProfile:
    """One flag for each fault of a server. A true flag turns on the workaround for that fault.

    A runtime chooses the profile by the server's release. Pass your own as
    `AgentRuntime(profile=...)` only for a server that you know to be fixed: with a flag off, the
    feature is left to the server, and nothing checks that the server carries it out. All the
    processes that serve an agent need the same profile, since it decides which workers there are.

    Attributes:
        skips_first_member: A round robin begins with its second member.
        loses_json_between_members: A member's JSON answer reaches the next member as `{}`.
        ignores_bare_timeout: An agent with no tools and no guardrails has no timeout.
        ignores_input_guardrails: No prompt is checked.
        ignores_parallel_synthesis: The model of a parallel team is never called.
        ignores_handoff_termination: A handoff team checks no stop condition.
        ignores_coordinator_settings: The model of a handoff team without tools is called without
            the team's `base_url`, sampling settings or instructions function.
        ignores_team_callbacks: No callback of a team is called.
        ignores_include_contents: A member always sees the conversation.
        continues_cut_answers: With a guardrail, an answer that reached its token limit is
            continued, and only its last part is kept.
        drops_openai_temperature: OpenAI is sent no temperature. This only logs a warning.
        pastes_tool_results: Each tool result is sent to the model twice.
        hides_calls_from_anthropic: Anthropic's models are not shown their own tool calls.
        loses_calls_on_retry: A model call that is retried is sent without the earlier calls.
        parses_text_arguments: A tool's argument that looks like JSON is parsed, and loses
            whatever follows its first value.
        runs_unreadable_calls: A call whose arguments cannot be read runs with none.
        limits_context_size: A run fails once its context and results pass 256 KB.
        lacks_start_data: A start takes no earlier turns, private data or budget.
    """

    skips_first_member: bool = True
    loses_json_between_members: bool = True
    ignores_bare_timeout: bool = True
    ignores_input_guardrails: bool = True
    ignores_parallel_synthesis: bool = True
    ignores_handoff_termination: bool = True
    ignores_coordinator_settings: bool = True
    ignores_team_callbacks: bool = True
    ignores_include_contents: bool = True
    continues_cut_answers: bool = True
    drops_openai_temperature: bool = True
    pastes_tool_results: bool = True
    hides_calls_from_anthropic: bool = True
    loses_calls_on_retry: bool = True
    parses_text_arguments: bool = True
    runs_unreadable_calls: bool = True
    limits_context_size: bool = True
    lacks_start_data: bool = True


# Oldest first. `tests/profile` shows each fault on a running server.
RELEASES = {"3.32.1": ServerProfile(), "3.32.3": ServerProfile()}
NEWEST_RELEASE, NEWEST_PROFILE = list(RELEASES.items())[-1]


def needs_our_loop(profile: ServerProfile) -> bool:
    """These faults share one workaround, which replaces the server's loop as a whole."""
    return (
        profile.pastes_tool_results
        or profile.hides_calls_from_anthropic
        or profile.loses_calls_on_retry
        or profile.parses_text_arguments
        or profile.runs_unreadable_calls
        or profile.limits_context_size
        or profile.lacks_start_data
    )
