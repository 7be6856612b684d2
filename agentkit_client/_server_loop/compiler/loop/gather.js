// Reads what became of the calls of the last reply.
const { awaited, ...memo } = given.reply?.memo ?? given.opened;
const calls = awaited?.calls ?? (given.reply?.next === "go_on" ? given.reply.toolCalls : []);
const taskOf = (call, index) =>
  (given.outcomes ?? []).find((task) =>
    task.referenceTaskName?.startsWith(`${call.taskReferenceName}_${index}__`),
  );
const tasks = calls.map(taskOf);

// Calls of one turn all began with the same state, so what each adds to a list is kept.
const combined = (updates) => {
  const merged = {};
  for (const [key, value] of updates.flatMap((each) => Object.entries(each ?? {}))) {
    const earlier = merged[key];
    const isNew = (item) => !earlier.some((each) => asText(each) === asText(item));
    const areLists = Array.isArray(earlier) && Array.isArray(value);
    merged[key] = areLists ? [...earlier, ...value.filter(isNew)] : value;
  }
  return merged;
};

const updates = combined(tasks.map((task) => task?.output._state_updates));
// An agent used as a tool hands back only what it spent. That counts even if it failed.
const spentBy = ({ output }) => {
  const seen = [memo.carry.spent, output.carry?.spent, output.spending].flat(Infinity).filter(Boolean);
  const highest = (count) => [count, Math.max(...seen.map((each) => each[count]))];
  return { spent: Object.fromEntries(COUNTS.map(highest)), state: {}, over: false };
};
memo.carry = {
  ...rejoined(memo.carry, tasks.filter((task) => task?.taskType === "SUB_WORKFLOW").map(spentBy)),
  state: { ...memo.carry.state, ...updates },
};
