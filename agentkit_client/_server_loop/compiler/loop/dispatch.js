// Makes a task of each call. `stock` is the server's own script, which knows each kind of tool.

// The server evaluates the input of these tasks once more.
const escaped = (value) => {
  if (Array.isArray(value)) return value.map(escaped);
  if (isObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, escaped(item)]));
  }
  return typeof value === "string" ? value.split("${").join("$${") : value;
};

// By reference where it can be, or each call would add the whole context to the run's record.
const { carry } = given;
const state = escaped({ ...given.context, ...carry.state });
for (const key of Object.keys(state)) {
  if (/^\w+$/.test(key) && !(key in carry.state)) state[key] = "${workflow.input.context." + key + "}";
}

const answeredWith = (error) => ({
  name: "INLINE",
  type: "INLINE",
  inputParameters: { evaluatorType: "graaljs", expression: "({result: $.error, is_error: true})", error },
});

// A verdict may refuse a call with an `error`, or give it other `inputParameters`. In a turn that
// passed the gate by, the latest verdicts are those of an earlier one.
const verdicts = given.settled_in === given.iteration ? given.verdicts : null;
const calls = given.toolCalls.map((call, index) => ({ ...call, ...verdicts?.[index] }));
const tasks = calls.map((call) => {
  if (call.error) return answeredWith(call.error);
  const toolCalls = [{ ...call, inputParameters: { ...call.inputParameters } }];
  return stock({ ...given, agentState: {}, toolCalls }).dynamicTasks[0];
});
const share = tasks.filter((task) => task.type === "SUB_WORKFLOW").length;

tasks.forEach((task, index) => {
  // Without the tool's name in a task's input, the join does not keep a copy of its result.
  const { _agent_tool_name, ...inputs } = escaped(task.inputParameters);
  task.taskReferenceName = `${calls[index].taskReferenceName}_${index}`;
  task.inputParameters = inputs;
  if (task.type === "SUB_WORKFLOW") {
    inputs.context = "${workflow.input.context}";
    inputs.session_id = "${workflow.input.session_id}";
    inputs._agentkit = escaped({ ...given.passed_down, carry, share });
  } else if (task.type === "SIMPLE") {
    inputs._agent_state = state;
    // A worker takes its input as evaluated unless the tool's name stands here literally.
    inputs.method = "${" + given.reply_task + ".output.result.toolCalls[" + index + "].name}";
    // The server keeps one definition for each name, which another agent may have replaced.
    const runtimeMetadata = given.credentials[task.name] ?? [];
    task.taskDefinition = { ...given.task_definition, name: task.name, runtimeMetadata };
    // A worker of 0.1.0 would take any other key of the input for an argument.
    const { root_id, has_private } = given.passed_down;
    task.metadata = { root_id, has_private: Boolean(has_private), ...calls[index].metadata };
  }
});
// A path to several tasks at once gives a list, and needs at least two names.
const references = [...tasks.map((task) => task.taskReferenceName), "nothing"];
return { dynamicTasks: tasks, references: references.map((each) => `'${each}'`).join(",") };
