// One approval. Nothing is kept but what is on screen, and that is read when it is sent.

import { element, request } from "./common.js";

// Marks that reorder text are spelled out: an approver must read the call as it will run.
const spelled = (text) => text.replace(/\p{Bidi_Control}/gu, (mark) => `<U+${mark.codePointAt(0).toString(16)}>`);
const labelled = (text, input) => element("label", {}, text, input);

class CallFields {
  constructor(call, schema) {
    this.call = call;
    this.inputs = Object.entries(schema.properties).map(([name, { type, minimum }]) => {
      const kind = type === "number" ? { type, step: "0.01", min: minimum } : {};
      return element("input", { name, defaultValue: spelled(`${call.args[name]}`), required: true, ...kind });
    });
    const choice = () => element("input", { type: "radio", name: call.id, required: true });
    [this.approve, this.deny] = [choice(), choice()];
    this.approve.onchange = this.deny.onchange = () => {
      for (const input of this.inputs) input.disabled = this.deny.checked;
    };
    this.note = element("input", { placeholder: "The assistant reads this" });
    this.order = element("p", {});
    this.outcome = element("output", {});
    this.view = element(
      "section",
      {},
      element("h3", {}, call.name.replaceAll("_", " ")),
      this.order,
      element("div", { className: "row" }, ...this.inputs.map((each) => labelled(each.name.replaceAll("_", " "), each))),
      element("div", { className: "row" }, labelled("Note", this.note)),
      element("div", { className: "row choice" }, labelled("Approve", this.approve), labelled("Deny", this.deny)),
      this.outcome,
    );
  }

  get verdict() {
    const read = ({ name, type, value, defaultValue }) =>
      [name, value === defaultValue ? this.call.args[name] : type === "number" ? Number(value) : value];
    return { approved: this.approve.checked, args: Object.fromEntries(this.inputs.map(read)), note: this.note.value };
  }

  async showOutcome(run) {
    const response = await request(`${run}/calls/${encodeURIComponent(this.call.id)}`);
    const { verdict, by, result, error } = await response.json();
    const hasFailed = verdict === "approved" && error;
    const effect = hasFailed ? `, but it failed: ${error}` : result ? `: ${result}` : "";
    this.outcome.value = `${verdict}${by ? ` by ${by}` : ""}${effect}`;
    this.outcome.className = hasFailed ? "failure" : "";
  }
}

export class Card {
  constructor({ pause, message }, parent) {
    this.pause = pause;
    this.run = `runs/${encodeURIComponent(pause.root_id)}`;
    this.calls = pause.tool_calls.map((call) => new CallFields(call, pause.argument_schemas[call.name]));
    this.problem = element("output", { className: "failure" });
    this.fields = element(
      "fieldset",
      {},
      element("h2", {}, `Asked on ${new Date(pause.created_at).toLocaleString()}`),
      element("blockquote", {}, spelled(message)),
      ...this.calls.map((each) => each.view),
      element("div", { className: "row" }, element("button", { className: "primary" }, "Decide"), this.problem),
    );
    const onsubmit = (submission) => {
      submission.preventDefault();
      this.send();
    };
    parent.append(element("form", { className: "card", onsubmit }, this.fields));
  }

  showOrders(orders) {
    this.calls.forEach((each, index) => (each.order.textContent = orders[index]));
  }

  async send() {
    const verdicts = Object.fromEntries(this.calls.map((each) => [each.call.id, each.verdict]));
    this.fields.disabled = true;
    this.problem.value = "";
    const path = `${this.run}/pauses/${encodeURIComponent(this.pause.id)}`;
    const response = await request(path, verdicts).catch(() => new Response("No reply came.", { status: 502 }));
    if (response.status === 409) this.problem.value = "Somebody else answered first.";
    if (response.ok || response.status === 409) return this.close();
    this.problem.value = await response.text();
    this.fields.disabled = this.isClosed;
  }

  // The inbox calls this again if the outcomes could not be read.
  async close() {
    if (this.isClosed) return;
    this.isClosed = this.fields.disabled = true;
    await Promise.all(this.calls.map((each) => each.showOutcome(this.run))).catch(() => (this.isClosed = false));
  }
}
