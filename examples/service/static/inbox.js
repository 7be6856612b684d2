import { showPauses } from "./approvals.js";
import { RETRY_MS, request, state } from "./common.js";

async function refresh() {
  try {
    const open = await request("pauses");
    showPauses(open);
    state.textContent = `${open.length} waiting`;
  } catch {
    state.textContent = "Reconnecting";
  }
  setTimeout(refresh, 2 * RETRY_MS);
}

refresh();
