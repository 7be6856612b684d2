// Decides which calls a person is asked about. If in doubt, a call is one of them.
const isNumeric = (value) => typeof value !== "object" && String(value).trim() && !Number.isNaN(+value);

// For a call that no worker has checked. It refuses only what no tool could read.
const mismatches = (args, { properties = {}, required = [] }) => [
  ...required.filter((key) => !(key in args)).map((key) => `'${key}' is missing`),
  ...Object.keys(args)
    .filter((key) => ["number", "integer"].includes(properties[key]?.type))
    .filter((key) => args[key] !== null && !isNumeric(args[key]))
    .map((key) => `'${key}' must be a number`),
];

const calls = given.calls.map((written) => {
  const call = { ...written, args: given.findings?.[written.id]?.args ?? written.args };
  const problems = mismatches(call.args, given.schemas[call.name]).join("; ");
  const finding = given.findings?.[call.id] ?? { problem: problems, needs_approval: true };
  const error = call.error ?? (finding.problem && `The call was not made: ${finding.problem}`);
  if (error) return { ...call, verdict: "refused", error };
  return finding.needs_approval ? call : { ...call, verdict: "free" };
});

const asked = calls.filter((call) => !call.verdict);
const seconds = Math.min(...asked.map(({ name }) => given.timeouts[name] ?? Infinity));
const now = Date.now();
return {
  calls,
  next: asked.length ? "ask" : "pass",
  tool_calls: asked.map(({ name, args }) => ({ name, inputParameters: args })),
  call_ids: asked.map(({ id }) => id),
  schemas: Object.fromEntries(asked.map(({ name }) => [name, given.schemas[name]])),
  created_at: now,
  expires_at: seconds < Infinity ? now + Math.round(seconds * 1000) : null,
};
