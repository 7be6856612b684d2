// What both pages share. Text goes in as textContent, never as HTML.

export const RETRY_MS = 1000;
export const [state, problem, pauses] = ["state", "problem", "pauses"].map((id) =>
  document.getElementById(id),
);

const shop = new URLSearchParams(location.search).get("shop") ?? "beans";
export const inShop = (path) => `${path}?${new URLSearchParams({ shop })}`;
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

export async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const post = body && { method: "POST", headers, body: JSON.stringify(body) };
  const reply = await fetch(inShop(path), post);
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  const { detail } = await reply.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : reply.statusText;
  throw Object.assign(new Error(message), { status: reply.status });
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Marks that reorder text are spelled out: an approver must read the call as it will run.
export function spelled(value) {
  const spell = (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/\p{Bidi_Control}/gu, spell);
}

export function describe({ name, args }) {
  const pairs = Object.keys(args).sort().map((key) => `${key}: ${spelled(args[key])}`);
  return `${name}(${pairs.join(", ")})`;
}

const picker = document.querySelector("nav select");
picker.value = shop;
picker.onchange = () => location.assign(`${location.pathname}?shop=${picker.value}`);
for (const link of document.querySelectorAll("nav a")) link.href = inShop(link.getAttribute("href"));
