// Starts the page.

import { readModel } from "./api.js";
import { fitAttachments } from "./attachments.js";
import { startChat } from "./chat.js";
import { byId, element, fill } from "./dom.js";
import { number } from "./format.js";
import { refreshMonitor, startMonitor } from "./monitor.js";
import { fitSettings } from "./settings.js";

async function showModel() {
    const model = await readModel().catch(() => null); // the monitor and the chat say why
    if (!model) return;
    document.title = `${model.id} · reprise`;
    const context = `${number(model.max_model_len)} tokens of context`;
    fill(byId("model"), model.id, element("span", {}, context));
    fitSettings(model);
    fitAttachments(model);
}

startChat(refreshMonitor);
startMonitor();
showModel();
addEventListener("keychange", showModel);
