// Checks the calls of a reply. One with an `error` is answered with that, and never runs.
const AS_TEXT = "TEXT:";
const RAW = "__raw__";

const optionsOf = (schema, root) => {
  if (!isObject(schema)) return [{}];
  if (schema.$ref) return optionsOf(root.$defs?.[schema.$ref.split("/").pop()], root);
  const options = schema.anyOf ?? schema.oneOf;
  return options ? options.flatMap((each) => optionsOf(each, root)) : [schema];
};
const allows = (option, type) => !option.type || [option.type].flat().includes(type);

// The server parses any argument that looks like JSON, and drops what follows the first value.
// Data where the tool wants text shows that it did. The paths of those go into `changed`.
const findChanged = (value, schema, root, path, changed) => {
  if (value === null || typeof value !== "object") return changed;
  const options = optionsOf(schema, root);
  const fitting = options.find((each) => allows(each, Array.isArray(value) ? "array" : "object"));
  if (!fitting) return options.some((each) => allows(each, "string")) ? [...changed, path] : changed;
  for (const [key, item] of Object.entries(value)) {
    const part = Array.isArray(value)
      ? (fitting.prefixItems?.[key] ?? fitting.items)
      : (fitting.properties?.[key] ?? fitting.additionalProperties);
    changed = findChanged(item, part, root, path ? `${path}.${key}` : key, changed);
  }
  return changed;
};

const unmarked = (value) => {
  if (Array.isArray(value)) return value.map(unmarked);
  if (isObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unmarked(item)]));
  }
  const isMarked = typeof value === "string" && /^TEXT:\s*[[{]/.test(value);
  return isMarked ? value.slice(AS_TEXT.length) : value;
};

// A JavaScript number would lose the last digits of a long integer, such as an id.
const parsedExactly = (text) => {
  const marked = (token) => (/^-?\d{16,}$/.test(token) ? `{"${RAW}":"${token}"}` : token);
  return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|[-+.\w]+/g, marked), (_, value) => {
    if (!isObject(value) || !/^-?\d+$/.test(value[RAW])) return value;
    const integer = BigInt(value[RAW]);
    return integer === BigInt.asIntN(64, integer) ? integer : value[RAW];
  });
};

// The relay passes the arguments on as one string, which the server leaves alone.
const fromRelay = (text) => {
  try {
    const inputParameters = parsedExactly(text.trim() || "{}");
    if (isObject(inputParameters)) return { inputParameters };
  } catch {}
  const error = "The call was not made: its arguments must be one JSON object. Send it again.";
  return { inputParameters: {}, written: { unreadable_arguments: text }, error };
};

const fromServer = (name, written, memo) => {
  const schema = given.tools?.find((tool) => tool.name === name)?.inputSchema;
  const changed = findChanged(written, schema, schema, "", []);
  if (changed.length) {
    memo.knows_marker = true;
    const error =
      `The call was not made. Call ${name} again now, and begin the string in ` +
      `"${changed.join('", "')}" with ${AS_TEXT} as in "${AS_TEXT}[1, 2]". A string that looks like ` +
      "JSON is damaged without that mark. The tool gets the exact string, without the mark.";
    return { inputParameters: written, error };
  }
  const inputParameters = memo.knows_marker ? unmarked(written) : written;
  const isSame = toJson(inputParameters) === toJson(written);
  return isSame ? { inputParameters } : { inputParameters, written };
};

const checkedCalls = (asked, isCut, memo) => {
  const used = new Set(given.used_ids);
  return asked.map(({ taskReferenceName, name, type, inputParameters }) => {
    // Some servers give every call the same id, and a provider matches results by it.
    let id = taskReferenceName;
    for (let count = 2; used.has(id); count++) id = `${taskReferenceName}_${count}`;
    used.add(id);
    const { method, ...written } = inputParameters;
    const raw = written[RAW];
    const checked = typeof raw === "string" ? fromRelay(raw.slice(1)) : fromServer(name, written, memo);
    if (isCut) {
      checked.error = "The call was not made: your reply was cut at its token limit. Send less at once.";
    }
    // The id becomes part of a task's reference, which the server splits at "__".
    const reference = taskReferenceName.replace(/[^A-Za-z0-9-]+/g, "_").replace(/^_|_$/g, "");
    return { taskReferenceName: reference || "call", id, name, type, ...checked };
  });
};
