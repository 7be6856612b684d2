// Writes the messages that a conversation begins with, and the memo that each step hands on.
const LONGEST_VALUE = 4096;
const LONGEST_CONTEXT = 32768;

// Tools get the whole context. A model is shown only as much as the server itself would show.
const shownContext = (state) => {
  const shown = {};
  let room = LONGEST_CONTEXT;
  for (const [key, value] of Object.entries(state)) {
    const text = asText(value);
    room -= key.length + Math.min(text.length, LONGEST_VALUE);
    if (room < 0) break;
    shown[key] = text.length > LONGEST_VALUE ? text.slice(0, LONGEST_VALUE) + "[truncated]" : value;
  }
  return Object.keys(shown).length ? `Context:\n${toJson(shown)}\n\n` : "";
};

// The server tries to download any valid URI, and passes anything else on as it is. A space
// after a `data:` URL makes the difference, and only OpenAI's formats take such a URL.
const withInlineImages = (message) => {
  const isInline = (url) => url.startsWith("data:");
  if (!message.media?.some(isInline)) return [message];
  if (!["openai", "azureopenai", "grok"].includes(provider)) {
    throw new Error(`the server passes ${provider} only media that it can download: give a URL`);
  }
  const images = message.media.filter(isInline).map((url) => `${url} `);
  return [
    { role: "user", message: "", media: images, mimeType: images[0].split(/[:;]/)[1] },
    { ...message, media: message.media.filter((url) => !isInline(url)) },
  ];
};

const [provider, ...name] = (given.other_model ?? given.model).split("/");
const carry = entered(given.inherited, given.share, given.budgets);
const written = given.messages.map((each) => ({ ...each, message: asText(each.message ?? "") }));
const prompt = written.findLast((each) => each.role === "user");
if (given.has_tools) {
  prompt.message = shownContext({ ...given.context, ...carry.state }) + prompt.message;
}
// Some providers refuse the calls of earlier turns from a request that offers no tools.
const history = (given.history ?? []).filter((each) => given.has_tools || !each.toolCalls);
for (const call of history.flatMap((each) => (each.role === "tool_call" ? each.toolCalls : []))) {
  call.inputParameters = shownArguments(call.inputParameters);
}
const isInstruction = (each) => each.role === "system";
const messages = [
  ...written.filter(isInstruction),
  ...history,
  ...written.filter((each) => !isInstruction(each)).flatMap(withInlineImages),
].filter((each) => each.toolCalls || each.media?.length || each.message.trim());

return {
  messages,
  provider,
  model: name.join("/"),
  memo: { carry, turn: 0, failures: 0, bytes: bytesOf(messages), signal: "" },
};
