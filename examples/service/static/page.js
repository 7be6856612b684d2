// The page's only state is the run's id, in the address. Text goes in as textContent, never HTML.

const RETRY_MS = 1000;
const [ask, state, problem, steps, pauses, pauseTemplate] = [
  "ask", "state", "problem", "steps", "pauses", "pause",
].map((id) => document.getElementById(id));

let source; // the event stream of the run on show
let retry;

const runPath = () => `runs/${encodeURIComponent(location.hash.slice(1))}`;

async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  const { detail } = await reply.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : reply.statusText;
  throw Object.assign(new Error(message), { status: reply.status });
}

function follow() {
  source?.close();
  clearTimeout(retry);
  if (!location.hash) return;
  const stream = (source = new EventSource(`${runPath()}/events`));
  stream.onopen = () => {
    steps.replaceChildren(); // every connection replays the run from its beginning
    state.textContent = "Working";
    if (pauses.firstChild) dropClosedPauses();
  };
  stream.onmessage = ({ data }) => show(JSON.parse(data));
  stream.onerror = async () => {
    stream.close(); // a browser would give up for good at a proxy's 502
    const error = await request(runPath()).then(() => null, (error) => error);
    if (stream !== source) return;
    if (error?.status === 404) {
      problem.textContent = "There is no such run.";
    } else {
      state.textContent = "Reconnecting";
      retry = setTimeout(follow, RETRY_MS);
    }
  };
}

function show(event) {
  if (event.type === "waiting") return addPause(event.pause);
  if (event.type === "done") return finish(event.result);
  if (event.type === "tool_call") addStep("call", describe(event));
  if (event.type === "tool_result") {
    addStep(event.error ? "result failure" : "result", event.error ?? JSON.stringify(event.result));
  }
  if (pauses.firstChild) dropClosedPauses(); // the run moved, so somebody may have answered
}

// Marks that reorder text are spelled out: an approver must read the call as it will run.
function describe({ name, args }) {
  const pairs = Object.entries(args).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const spell = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${name}(${pairs.join(", ")})`.replace(/\p{Bidi_Control}/gu, spell);
}

function addStep(className, textContent) {
  steps.append(Object.assign(document.createElement("li"), { className, textContent }));
}

function addPause(pause) {
  state.textContent = "Waiting for approval";
  if ([...pauses.children].some((card) => card.name === pause.id)) return;
  const card = pauseTemplate.content.firstElementChild.cloneNode(true);
  card.name = pause.id;
  card.querySelector("pre").textContent = pause.tool_calls.map(describe).join("\n");
  for (const button of card.querySelectorAll("button")) {
    button.onclick = () => answer(card, button.value === "approve");
  }
  pauses.append(card);
}

async function answer(card, approved) {
  card.disabled = true;
  problem.textContent = "";
  const note = card.querySelector("input").value;
  try {
    await request(`${runPath()}/answers`, { pause_id: card.name, approved, note });
    dropPause(card);
  } catch (error) {
    if (error.status === 409) {
      problem.textContent = "Somebody else answered first.";
      dropPause(card);
    } else {
      problem.textContent = `The answer was not confirmed: ${error.message}`;
      card.disabled = false;
    }
  }
}

async function dropClosedPauses() {
  const cards = [...pauses.children];
  const status = await request(runPath()).catch(() => null);
  const isClosed = (card) => !status.pauses.some((pause) => pause.id === card.name);
  if (status) cards.filter(isClosed).forEach(dropPause);
}

function dropPause(card) {
  if (!card.isConnected) return;
  card.remove();
  if (!pauses.firstChild) state.textContent = "Working";
}

function finish(result) {
  source.close();
  pauses.replaceChildren();
  if (result.text) addStep("answer", result.text);
  if (result.reason) addStep("failure", result.reason);
  const completed = result.status === "COMPLETED";
  state.textContent = result.rejected ? "Rejected" : completed ? "Done" : "Ended early";
}

ask.onsubmit = async (submission) => {
  submission.preventDefault();
  const button = ask.querySelector("button");
  button.disabled = true;
  try {
    location.hash = (await request("runs", { prompt: ask.prompt.value })).run_id;
  } catch (error) {
    problem.textContent = `The request was not started: ${error.message}`;
  }
  button.disabled = false;
};

window.onhashchange = () => {
  for (const part of [state, problem, steps, pauses]) part.replaceChildren();
  follow();
};

follow();
