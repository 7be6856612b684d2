// The calls of a plan's step, without the mark that `values.output` puts on an empty value.
const restored = (value) => {
  if (Array.isArray(value)) return value.map(restored);
  if (!isObject(value)) return value;
  if ("_empty" in value) return value.result ?? null;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, restored(item)]));
};
const calls = given.tool_calls.map(({ name, inputParameters, reference }, index) => ({
  index,
  id: `${given.execution_id}:${reference}`,
  name,
  args: restored(inputParameters) ?? {},
}));
return { calls };
