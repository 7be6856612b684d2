// A card for each open pause, with a verdict for each of its calls.

import { describe, element, pauses, problem, request, runPath, spelled } from "./common.js";

// Cards that are open stay as they are, so that nobody loses what they were typing.
export function showPauses(open) {
  for (const card of [...pauses.children]) {
    if (!open.some((pause) => pause.id === card.name)) card.remove();
  }
  open.forEach(addPause);
}

export function addPause(pause) {
  if ([...pauses.children].some((card) => card.name === pause.id)) return;
  const card = element("fieldset", { className: "pause", name: pause.id });
  const verdicts = {};
  const decide = (call, verdict) => {
    verdicts[call.id] = verdict;
    if (pause.tool_calls.every(({ id }) => id in verdicts)) send(card, pause, verdicts);
  };
  const since = pause.created_at && ` since ${new Date(pause.created_at).toLocaleString()}`;
  card.append(element("h2", {}, `Approval needed${since ?? ""}`));
  card.append(...pause.tool_calls.map((call) => callForm(call, decide)));
  pauses.append(card);
}

function callForm(call, decide) {
  const args = element("input", { ariaLabel: "Arguments", value: spelled(call.args) });
  const note = element("input", { ariaLabel: "Note", placeholder: "Note (optional)" });
  const button = (label, className, verdict) => {
    const made = element("button", { className }, label);
    made.onclick = () => {
      try {
        const given = { note: note.value, ...verdict() };
        for (const other of made.parentElement.children) other.ariaPressed = other === made;
        decide(call, given);
      } catch (error) {
        problem.textContent = `The arguments are not JSON: ${error.message}`;
      }
    };
    return made;
  };
  const edited = () => (args.value === spelled(call.args) ? null : JSON.parse(args.value));
  const deny = button("Deny", "", () => ({ approved: false }));
  const approve = button("Approve", "primary", () => ({ approved: true, args: edited() }));
  return element(
    "div",
    {},
    element("pre", {}, describe(call)),
    element("div", { className: "row" }, args),
    element("div", { className: "row" }, note, deny, approve),
  );
}

async function send(card, pause, calls) {
  card.disabled = true;
  problem.textContent = "";
  try {
    await request(`${runPath(pause.root_id)}/verdicts`, { pause_id: pause.id, calls });
    card.remove();
  } catch (error) {
    const isClosed = error.status === 409;
    problem.textContent = isClosed ? "Somebody else answered first." : error.message;
    if (isClosed) card.remove();
    card.disabled = false;
  }
}
