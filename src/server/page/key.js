// The API key, and the dialog that asks for it.

import { byId } from "./dom.js";
import { load, save } from "./store.js";

const dialog = byId("key");
const field = byId("key-text");
let key = load("key", "");
let answer = null; // the promise of the open dialog, which all who ask share
let settle;

export const currentKey = () => key;

/** Resolves to whether a key was given. The window then gets the event "keychange". */
export function askForKey(reason) {
    answer ??= new Promise((resolve) => {
        byId("key-reason").textContent = `${reason} It is kept until you close this tab.`;
        dialog.showModal();
        settle = resolve;
    });
    return answer;
}

function finish(given) {
    if (given) {
        key = field.value.trim();
        save("key", key);
    }
    field.value = "";
    dialog.close();
    answer = null;
    settle(given);
    if (given) dispatchEvent(new Event("keychange"));
}

// "close" comes a frame late, so only Escape relies on it.
dialog.addEventListener("submit", () => finish(true));
dialog.addEventListener("close", () => dialog.open || finish(false));
byId("cancel-key").addEventListener("click", () => finish(false));
byId("change-key").addEventListener("click", () => askForKey("Each key has a cache of its own."));
