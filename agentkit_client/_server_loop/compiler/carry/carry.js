// The carry passes from agent to agent. `state` holds the keys of the context that tools have
// set. `spent` counts tokens, model calls and tool calls, `ceiling` holds the counts at which the
// run must end, and `over` says that it has reached one.
const COUNTS = ["tokens", "model_calls", "tool_calls"];

// Agents that run at the same time cannot see what the others spend, so each of `share` agents
// gets an equal part of what is left.
const entered = (inherited, share, budgets) => {
  const spent = { tokens: 0, model_calls: 0, tool_calls: 0, ...inherited?.spent };
  const ceiling = {};
  for (const count of COUNTS) {
    const left = Math.floor((inherited?.ceiling[count] - spent[count]) / (share || 1));
    const limits = [left, ...budgets.map((budget) => budget?.[count])].filter(Number.isFinite);
    if (limits.length) ceiling[count] = spent[count] + Math.min(...limits);
  }
  return { state: inherited?.state ?? {}, spent, ceiling, over: inherited?.over ?? false };
};

// Each child began with `parent`. One that is only a worker returns no carry.
const rejoined = (parent, children) => {
  const carry = { ...parent, state: { ...parent.state }, spent: { ...parent.spent } };
  for (const child of children.filter(Boolean)) {
    for (const count of COUNTS) carry.spent[count] += child.spent[count] - parent.spent[count];
    for (const [key, value] of Object.entries(child.state)) {
      if (toJson(value) !== toJson(parent.state[key])) carry.state[key] = value;
    }
    carry.over ||= child.over;
  }
  return carry;
};
