"""The ways in which a team can work."""

import enum


class Strategy(enum.StrEnum):
    """How a team's members take their turns.

    Attributes:
        HANDOFF: The team's model picks a member, again and again, and then writes the answer.
        SEQUENTIAL: Each member gets the prompt and the answer of the one before.
        PARALLEL: All members get the prompt at once, and the team's model combines their answers.
        ROUTER: `router` picks one member, whose answer is the team's.
        SWARM: The first member starts, and each may pass the conversation to another.
        ROUND_ROBIN: The members speak in order, over and over.
        RANDOM: A member picked at random speaks at each turn.
        MANUAL: A person picks who speaks at each turn.
        PLAN_EXECUTE: Runs a plan of tool calls, given at the start or written by `planner`.
    """

    HANDOFF = "handoff"
    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"
    ROUTER = "router"
    SWARM = "swarm"
    ROUND_ROBIN = "round_robin"
    RANDOM = "random"
    MANUAL = "manual"
    PLAN_EXECUTE = "plan_execute"
