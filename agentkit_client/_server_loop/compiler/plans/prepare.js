// Amends the workflow that the server has just compiled from a plan.
const { plan } = given;
const within = (tasks = []) =>
  tasks.flatMap((task) => {
    const branches = [...(task.forkTasks ?? []), ...Object.values(task.decisionCases ?? {})];
    return [task, ...[...branches, task.defaultCase].flatMap((branch) => within(branch ?? []))];
  });

// The server gives an agent that a plan calls nothing but its prompt.
const callees = within(plan.tasks).filter((task) => task.type === "SUB_WORKFLOW");
for (const { inputParameters } of callees) {
  inputParameters.context = "${workflow.input.context}";
  inputParameters._agentkit = { ...given.for_callees, share: callees.length };
}

// A gate takes the place of each step that asks for approval, and gives the calls their arguments.
const gated = (asking, later) => {
  const prefix = `g_${asking.taskReferenceName}`;
  const named = (data) => JSON.parse(JSON.stringify(data).replaceAll(given.placeholder, prefix));
  const waiting = within(later).filter((task) => task.type === "SIMPLE");
  const steps = named(given.gate);
  steps[0].inputParameters.tool_calls = asking.inputParameters.tool_calls.map((call, index) => {
    const place = waiting.findIndex((task) => task.name === call.name);
    if (place < 0) throw new Error(`the plan asks for approval of ${call.name}, and never calls it`);
    const [task] = waiting.splice(place, 1);
    const verdict = named(given.verdicts) + `['${index}']`;
    task.inputParameters._verdict = "${" + verdict + "}";
    task.inputParameters._arguments = "${" + verdict + ".inputParameters}";
    task.metadata = { has_verdict: true };
    return { ...call, reference: task.taskReferenceName };
  });
  return steps;
};
plan.tasks = plan.tasks.flatMap((task, index, all) =>
  task.name === given.approval_tool ? gated(task, all.slice(index + 1)) : [task],
);
return plan;
