// The page's only state is the chat's id, in the address.

import { addPause, showPauses } from "./approvals.js";
import { RETRY_MS, describe, element, inShop, pauses, problem, request, runPath, state } from "./common.js";

const ask = document.getElementById("ask");
const steps = document.getElementById("steps");
const send = ask.querySelector("button");

if (!location.hash) history.replaceState(null, "", `#${crypto.randomUUID()}`);
const chatId = location.hash.slice(1);
window.onhashchange = () => location.reload();

let draft; // the answer as it is being written

function addStep(className, text) {
  const step = element("li", { className }, text);
  steps.append(step);
  return step;
}

const addCall = (call) => addStep("call", describe(call));
const addResult = ({ result, error }) =>
  addStep(error ? "result failure" : "result", error ?? JSON.stringify(result));

function setState(text) {
  state.textContent = text;
  send.disabled = Boolean(text);
}

async function load() {
  try {
    const { messages, open_run } = await request(`chats/${encodeURIComponent(chatId)}`);
    steps.replaceChildren();
    draft = undefined;
    // An open turn may have ended since. Its stream will tell all that follows its prompt.
    const shown = open_run ? messages.findLastIndex(({ role }) => role === "user") + 1 : Infinity;
    for (const { role, content, tool_calls = [] } of messages.slice(0, shown)) {
      if (content) addStep(role === "user" ? "prompt" : "answer", content);
      for (const call of tool_calls) [addCall, addResult].forEach((add) => add(call));
    }
    if (open_run) return follow(open_run);
    showPauses([]);
    setState("");
  } catch {
    reconnect();
  }
}

function reconnect() {
  setState("Reconnecting");
  setTimeout(load, RETRY_MS);
}

function follow(runId) {
  setState("Working");
  const stream = new EventSource(inShop(`${runPath(runId)}/events`));
  stream.onerror = () => {
    stream.close(); // a browser would give up for good at a proxy's 502
    reconnect();
  };
  stream.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "done") stream.close();
    show(event);
  };
}

function show(event) {
  if (event.type === "delta") return addPiece(event);
  if (event.type === "done") return finish(event.result);
  if (event.type === "waiting") {
    setState("Waiting for approval");
    return addPause(event.pause);
  }
  if (event.type === "decision") {
    pauses.children.namedItem(event.decision.pause_id)?.remove();
    if (!pauses.firstChild) setState("Working");
  }
  if (event.type === "tool_call") addCall(event);
  if (event.type === "tool_result") addResult(event);
}

// A later turn or another attempt means that the text so far is not the answer.
function addPiece({ text, execution_id, turn, attempt }) {
  const key = [execution_id, turn, attempt].join();
  if (draft?.dataset.key !== key) {
    draft?.remove();
    draft = addStep("answer draft", "");
    draft.dataset.key = key;
  }
  draft.append(text);
}

function finish(result) {
  draft?.remove();
  showPauses([]);
  if (result.text) addStep("answer", result.text);
  if (result.reason) addStep("failure", result.reason);
  setState("");
}

ask.onsubmit = async (submission) => {
  submission.preventDefault();
  const prompt = ask.prompt.value;
  problem.textContent = "";
  setState("Sending");
  try {
    const { run_id } = await request("runs", { prompt, chat_id: chatId });
    addStep("prompt", prompt);
    ask.reset();
    follow(run_id);
  } catch (error) {
    problem.textContent = `The message was not sent: ${error.message}`;
    load();
  }
};

setState("Loading");
load();
