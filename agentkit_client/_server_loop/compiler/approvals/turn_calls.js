// Picks the calls of a turn that must pass the gate, as guardrails have left them.
const calls = given.tool_calls.flatMap((call, index) => {
  if (call.error || !given.gated.includes(call.name)) return [];
  const ruling = given.rulings?.[index] ?? {};
  const id = `${given.execution_id}:${call.taskReferenceName}_${index}__${given.iteration}`;
  const args = ruling.fixed ? onTheWire(ruling.fixed) : call.inputParameters;
  const refusal = ruling.action === "retry" && { error: `The call was not made, as ${ruling.message}` };
  return [{ index, id, name: call.name, args, ...refusal }];
});
return { calls, next: calls.length ? "gate" : "pass" };
