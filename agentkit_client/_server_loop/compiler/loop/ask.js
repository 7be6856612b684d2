// Begins a turn: says which messages the next request adds to the last, or why none is sent.
const KEPT_WHOLE = 2;
const SHORTENED = 200;
const LONGEST_WAIT = 3600;
// That of `required_tools.py`, inside the server's request to revise the answer.
const REMINDER = /^\[Output validation failed: (Call the tools? .+ now\. Answer after you have (?:its result|their results)\.).*/;

const ENDINGS = { TOOL_CALLS: "it ran out of turns", BUDGET: "it used up its budget" };

const whyNoAnswer = ({ output, reasonForIncompletion }) => {
  if (output.rejectionReason != null) {
    return `a person rejected one of its calls. ${output.rejectionReason}`.trim();
  }
  return reasonForIncompletion ?? ENDINGS[output.finishReason] ?? output.finishReason ?? "it was stopped";
};

const outputOf = (task) => {
  if (!task) return { error: "The call was not made." };
  const { _state_updates, _rulings, ...output } = task.output;
  const failed = task.status !== "COMPLETED";
  if (task.taskType === "INLINE") return { error: output.result.result };
  if (task.taskType === "SUB_WORKFLOW") {
    if (!failed && output.result) return { result: output.result };
    return { error: `The agent gave no answer: ${whyNoAnswer(task)}` };
  }
  return failed && !Object.keys(output).length ? { error: task.reasonForIncompletion } : output;
};

// A reference gives a task's latest output, which may be that of an earlier turn.
const fresh = given.notes.filter((note) => note.at === given.iteration - 1);
const notes = awaited?.notes ?? fresh.map(({ text }) => text?.replace(REMINDER, "$1"));

// A stale write can reopen a call that the join saw end. Shown no result, a model would make the
// call again. So this round only waits for the worker to report once more.
if (tasks.some((task) => ["SCHEDULED", "IN_PROGRESS"].includes(task?.status))) {
  const seconds = Math.min(2 * (awaited?.seconds ?? 1), LONGEST_WAIT);
  return {
    earlier: given.sources.last_request,
    added: [],
    memo: { ...given.reply.memo, awaited: { calls, notes, seconds } },
    route: routed(memo.turn + 1),
    task: "NOOP",
    pace: "later",
    delay: `${seconds}s`,
  };
}

const named = (call) => ({ taskReferenceName: call.id, name: call.name });
const added = [];
if (calls.length) {
  const asked = calls.map((call) => ({ ...named(call), inputParameters: shownArguments(call.written ?? call.inputParameters) }));
  const results = calls.map((call, index) => ({ ...named(call), output: outputOf(tasks[index]) }));
  added.push({ role: "tool_call", toolCalls: asked });
  added.push(...results.map((result) => ({ role: "tool", toolCalls: [result] })));
} else if (given.reply?.next === "go_on" && given.reply.result) {
  added.push({ role: "assistant", message: asText(given.reply.result) });
}

if (Object.keys(updates).length) notes.push(`Context, updated:\n${toJson(updates).slice(0, 4096)}`);
if (given.signal && given.signal !== memo.signal && !memo.failures) {
  const replaces = memo.signal ? " This replaces the earlier signal." : "";
  notes.push(`[SIGNALS]\n${given.signal}\n[/SIGNALS]${replaces}`);
  memo.signal = given.signal;
}
if (notes.some(Boolean)) added.push({ role: "user", message: notes.filter(Boolean).join("\n\n") });

let earlier = given.reply ? given.sources.last_request : given.sources.opening;
if (given.overflowed) {
  // The model's context is full. The request is written anew, with the older results cut.
  const recent = given.overflowed.filter((each) => each.role === "tool_call").at(-KEPT_WHOLE);
  for (const old of given.overflowed.slice(0, Math.max(given.overflowed.indexOf(recent), 0))) {
    for (const result of old.role === "tool" ? old.toolCalls : []) {
      const text = toJson(result.output);
      if (text.length > SHORTENED) result.output = { shortened: text.slice(0, SHORTENED) };
    }
  }
  added.unshift(...given.overflowed);
  earlier = "nothing";
  memo.bytes = 0;
}
memo.bytes += bytesOf(added);

const { spent, ceiling } = memo.carry;
memo.carry.over ||= spent.tokens >= ceiling.tokens || spent.model_calls >= ceiling.model_calls;
const isSent = !memo.carry.over && memo.bytes <= given.most_bytes;
const delay = given.reply?.delay;
return {
  earlier,
  added,
  memo,
  route: routed(memo.turn + 1),
  task: isSent ? "LLM_CHAT_COMPLETE" : "NOOP",
  pace: !isSent ? "never" : delay ? "later" : "now",
  delay: `${delay ?? 0}s`,
};
