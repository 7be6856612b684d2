// A small AG-UI client. The page's only state is the chat's id, in the address.

import { byId, element, request, wait } from "./common.js";

const [ask, list, problem, retry, send, state] = ["ask", "messages", "problem", "retry", "send", "state"].map(byId);
const DOING = { look_up_order: "Looking up the order", refund_order: "Asking for a refund" };

const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("");
if (!location.hash) history.replaceState(null, "", `#${newId()}`);
window.onhashchange = () => location.reload();
const route = `chats/${encodeURIComponent(location.hash.slice(1))}`;
const otherTabs = new BroadcastChannel(location.pathname + location.hash);

function put(id, className, text) {
  const item = list.children.namedItem(id) ?? list.appendChild(element("li", { id }));
  return Object.assign(item, { className, textContent: text });
}

function putActivity(id, kind, { text, code }) {
  put(id, kind, kind === "waiting" ? "Waiting for a member of staff" : text).dataset.code = code ?? "";
}

function show(event) {
  const { messageId: id } = event;
  if (event.type === "TEXT_MESSAGE_START") put(id, "assistant", "");
  if (event.type === "TEXT_MESSAGE_CONTENT") list.children.namedItem(id).append(event.delta);
  if (event.type === "TOOL_CALL_START") put(event.toolCallId, "call", DOING[event.toolCallName]);
  if (event.type === "ACTIVITY_SNAPSHOT") putActivity(id, event.activityType, event.content);
  if (event.type === "MESSAGES_SNAPSHOT") {
    list.replaceChildren();
    for (const { id, role, content, toolCalls, activityType } of event.messages) {
      if (toolCalls) put(id, "call", DOING[toolCalls[0].function.name]);
      else if (role === "activity") putActivity(id, activityType, content);
      else if (role === "user" || role === "assistant") put(id, role, content);
    }
  }
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; (piece = (await reader.read()).value); ) {
    const lines = (rest + piece).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

function setState(text) {
  state.textContent = text;
  send.disabled = Boolean(text);
  retry.hidden = Boolean(text) || list.lastChild?.dataset.code !== "FAILED";
}

// Shows the chat until its turn ends. A message whose reply is lost is sent again as it is: its
// id finds the run that it may have started.
async function follow(input) {
  const body = input && { threadId: route, runId: newId(), messages: [], ...input };
  setState(body ? "Sending" : "Loading");
  try {
    const response = await request(route, body);
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok) {
      problem.textContent = await response.text();
      ask.prompt.value ||= input?.messages?.[0].content ?? "";
      return body ? follow() : setState("Stopped");
    }
    if (body) otherTabs.postMessage("there is a new turn");
    input = undefined;
    setState("Working");
    for await (const event of events(response)) {
      if (event.type === "RUN_FINISHED") return setState("");
      show(event);
    }
  } catch {
    setState("Reconnecting");
  }
  await wait(1);
  return follow(input);
}

let isStale = false;
async function run(input) {
  if (state.textContent) return (isStale = true);
  await follow(input);
  if (isStale) {
    isStale = false;
    run();
  }
}

ask.onsubmit = (submission) => {
  submission.preventDefault();
  const message = { id: newId(), role: "user", content: ask.prompt.value };
  put(message.id, "user", message.content);
  problem.textContent = "";
  ask.reset();
  run({ messages: [message] });
};
retry.onclick = () => run({ forwardedProps: { retry: true } });
otherTabs.onmessage = () => run();
document.onvisibilitychange = () => document.hidden || run(); // another device may have gone on
run();
