// A chat page with no screen, on either real client. It reads one command from each line of its
// input, and writes what a person would see whenever that changes.

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasAllVerdicts,
  validateUIMessages,
} from "ai";

const note = (kind, data) => `${kind}: ${data.code ?? data.text ?? data.question ?? data.kind}`;
const call = (name, input) => `call: ${name} ${input}`;

class VercelPage {
  async open(url, show) {
    const stored = await (await fetch(`${url}/c/history`)).json();
    const state = {
      status: "ready",
      messages: stored.length ? await validateUIMessages({ messages: stored }) : [],
      pushMessage: (message) => state.replaceMessage(state.messages.length, message),
      popMessage: () => state.messages.pop(),
      replaceMessage(index, message) {
        state.messages[index] = structuredClone(message);
        show();
      },
      snapshot: structuredClone,
    };
    const transport = new DefaultChatTransport({ api: url });
    this.chat = new (class extends AbstractChat {})({ id: "c", state, transport });
    await this.chat.resumeStream();
  }

  send = (text, id) => this.chat.sendMessage({ id, parts: [{ type: "text", text }] });
  retry = () => this.chat.regenerate();
  parts = () => this.chat.lastMessage.parts;

  async decide(...verdicts) {
    const asked = this.parts().filter((part) => part.state === "approval-requested");
    for (const [index, { approval }] of asked.entries()) {
      await this.chat.addToolApprovalResponse({ id: approval.id, ...verdicts[index] });
    }
    if (!hasAllVerdicts(this.chat)) throw new Error("the client would not send the verdicts");
    await this.chat.sendMessage();
  }

  answer(text) {
    const { data } = this.parts().find((part) => part.type === "data-question");
    return this.chat.sendMessage(undefined, { body: { answers: { [data.pauseId]: text } } });
  }

  get error() {
    return this.chat?.error?.message;
  }

  lines = () => this.chat.messages.flatMap(({ role, parts }) => parts.flatMap(this.line, role));

  line(part) {
    if (part.type === "text") return `${this}: ${part.text}`;
    if (part.type === "reasoning") return `reasoning: ${part.text}`;
    if (part.type.startsWith("data-")) return note(part.type.slice(5), part.data);
    const output = typeof part.output === "string" ? part.output : JSON.stringify(part.output);
    const outcome = {
      "approval-requested": "asked",
      "output-available": `result: ${output}`,
      "output-error": `result: ${part.errorText}`,
      "output-denied": "result: The call was not approved.",
    }[part.state];
    return [call(part.type.slice(5), JSON.stringify(part.input)), outcome ?? []].flat();
  }
}

class AgUiPage {
  open(url, show) {
    this.agent = new HttpAgent({ url, threadId: "c" });
    const onRunErrorEvent = ({ event }) => void (this.error = event.message);
    this.agent.subscribe({ onMessagesChanged: () => void show(), onRunErrorEvent });
    return this.run();
  }

  async run(parameters) {
    this.error = undefined;
    await this.agent.runAgent(parameters).catch((error) => (this.error ??= error.payload ?? `${error}`));
  }

  send(content, id) {
    this.agent.addMessage({ id: id ?? randomUUID(), role: "user", content });
    return this.run();
  }

  retry = () => this.run({ forwardedProps: { retry: true } });
  answer = (response) => this.decide({ response });

  decide(...payloads) {
    const resolved = ({ id }, index) => ({ interruptId: id, status: "resolved", payload: payloads[index] });
    return this.run({ resume: this.agent.pendingInterrupts.map(resolved) });
  }

  lines = () => this.agent.messages.flatMap((message) => this.line(message));

  line({ role, content, toolCalls, activityType }) {
    if (role === "activity") return note(activityType, content);
    if (role === "tool") return `result: ${content}`;
    if (!toolCalls) return `${role}: ${content}`;
    const [{ id, function: called }] = toolCalls;
    const isAsked = this.agent.pendingInterrupts.some(({ toolCallId }) => toolCallId === id);
    return [call(called.name, called.arguments), isAsked ? "asked" : []].flat();
  }
}

const pages = new Map();
const write = (report) => process.stdout.write(`${JSON.stringify(report)}\n`);
console.error = () => {}; // the AG-UI client prints each error that it also throws

async function perform({ page: name, command, args }) {
  const report = (more) => write({ page: name, lines: pages.get(name).lines(), ...more });
  if (command === "open") {
    pages.set(name, args[0] === "vercel" ? new VercelPage() : new AgUiPage());
    args = [args[1], report];
  }
  try {
    await pages.get(name)[command](...args);
    report({ done: true, error: pages.get(name).error ?? null });
  } catch (error) {
    write({ page: name, lines: [], done: true, error: error.stack });
  }
}

createInterface({ input: process.stdin }).on("line", (line) => perform(JSON.parse(line)));
