// Ends a model call: checks the reply, counts what it cost, and says what comes next.
const ATTEMPTS = 4;
const MAY_PASS = [408, 409, 429];
const CONTEXT_IS_FULL = /context.(length|size|window)|prompt is too long|too many tokens/i;
const SETUP_IS_WRONG = /no configuration found|api.?key|not supported|unsupported/i;

const { memo } = given;
const { spent, ceiling } = memo.carry;
const ending = (next, more) => ({
  next,
  memo,
  model: given.model,
  result: "",
  toolCalls: [],
  ...more,
});
const failing = (why) => ending("fail", { error: `agent '${given.agent}': ${why}` });

const afterFailure = (reason) => {
  const status = Number(/\bstatus:? (\d{3})\b/.exec(reason)?.[1]);
  const attempts = ++memo.failures;
  if (CONTEXT_IS_FULL.test(reason) && memo.turn > 2 && !memo.has_shortened) {
    memo.has_shortened = true;
    return ending("again", { wants: "messages" });
  }
  const mayPass = status ? status >= 500 || MAY_PASS.includes(status) : !SETUP_IS_WRONG.test(reason);
  if (mayPass && attempts < ATTEMPTS) return ending("again", { delay: 2 ** attempts });
  memo.failures = 0;
  // The server wraps the provider's message in its own, and repeats it as the cause.
  const message = reason.split(" — caused by: ").pop().replace(/^Task execution failed: /, "");
  const tries = attempts === 1 ? "1 attempt" : `${attempts} attempts`;
  return failing(`model call ${memo.turn + 1} failed after ${tries}: ${message}`);
};

if (memo.awaited) return ending("again");
if (memo.carry.over) return ending("end", { finishReason: "BUDGET" });
if (memo.bytes > given.most_bytes) {
  const sizes = `${memo.bytes} bytes, and the server can hold ${given.most_bytes}`;
  return failing(`its prompt, history and tool results have grown to ${sizes}`);
}
if (given.status !== "COMPLETED") return afterFailure(given.reason ?? given.status);

const { output } = given;
Object.assign(memo, { turn: memo.turn + 1, failures: 0, has_shortened: false });
spent.model_calls += 1;
spent.tokens += output.tokenUsed || output.promptTokens + output.completionTokens;

// Some providers call a reply complete that has used all its tokens, and the server forgets that
// one was cut if it holds a call.
const isCut =
  ["LENGTH", "MAX_TOKENS"].includes(output.finishReason) || output.completionTokens >= given.max_tokens;
const toolCalls = checkedCalls(output.toolCalls ?? [], isCut, memo);
const made = toolCalls.filter((call) => !call.error).length;
const result = Array.isArray(output.result) ? output.result.map(asText).join("") : (output.result ?? "");
// The relay shields an answer of which the server would keep only the JSON at its start.
const said = typeof result === "string" ? result.replace(/^__raw__=/, "") : result;
if (spent.tokens > ceiling.tokens || spent.tool_calls + made > ceiling.tool_calls) {
  memo.carry.over = true;
  return ending("end", { finishReason: "BUDGET" });
}
spent.tool_calls += made;
if (toolCalls.length) return ending("go_on", { finishReason: "TOOL_CALLS", toolCalls });

// The server drops the text of a refusal. Only Anthropic's also has a finish reason of its own.
const isRefusal = output.finishReason === "STOP" && !said && !given.model.startsWith("anthropic/");
const finishReason = isCut ? "MAX_TOKENS" : isRefusal ? "EMPTY" : output.finishReason;
return ending("go_on", { finishReason, result: said });
