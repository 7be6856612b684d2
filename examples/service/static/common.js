// What both pages share. Text goes in as text nodes, never as HTML.

export const byId = (id) => document.getElementById(id);
export const wait = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  return fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
}

// The shop is in the address alone, so the name that is shown cannot differ from it.
for (const link of document.querySelectorAll("nav a")) {
  if (link.pathname === location.pathname) link.ariaCurrent = "page";
}
byId("shop").textContent = document.querySelector("nav [aria-current]").textContent;
