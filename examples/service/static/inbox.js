// Cards are only ever added at the end, so none moves under a pointer.

import { Card } from "./card.js";
import { byId, request, wait } from "./common.js";

const cards = new Map();

async function refresh() {
  const response = await request("cards");
  if (!response.ok) return (byId("state").textContent = await response.text());
  const open = new Map((await response.json()).map((each) => [each.pause.id, each]));
  for (const [id, data] of open) {
    if (!cards.has(id)) cards.set(id, new Card(data, byId("cards")));
    cards.get(id).showOrders(data.orders);
  }
  for (const [id, card] of cards) if (!open.has(id)) card.close();
  byId("state").textContent = `${open.size} waiting`;
}

for (;;) {
  await refresh().catch(() => (byId("state").textContent = "Reconnecting"));
  await wait(2);
}
