"""Apart from its workflow, so that Temporal's sandbox does not build it again for each run."""

from pydantic_ai.durable_exec.temporal import TemporalDurability

from benchmarks.contenders import plain
from benchmarks.contenders.pages import read_page

agent = plain.reader(read_page, TemporalDurability())
