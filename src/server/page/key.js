// The API key, and the dialog that asks for it.

import { byId } from "./dom.js";
import { load, save } from "./store.js";

const dialog = byId("key");
const field = byId("key-text");
let key = load("key", "");
let answer = null; // the promise of the open dialog, which all who ask share

export const currentKey = () => key;

/** Resolves to whether a key was given. The window then gets the event "keychange". */
export function askForKey(reason) {
    answer ??= new Promise((resolve) => {
        byId("key-reason").textContent = `${reason} It is kept until you close this tab.`;
        dialog.returnValue = "";
        dialog.showModal();
        dialog.onclose = () => {
            const given = dialog.returnValue === "use";
            if (given) {
                key = field.value.trim();
                save("key", key);
                dispatchEvent(new Event("keychange"));
            }
            field.value = "";
            answer = null;
            resolve(given);
        };
    });
    return answer;
}

byId("cancel-key").addEventListener("click", () => dialog.close());
byId("change-key").addEventListener("click", () => askForKey("Each key has a cache of its own."));
