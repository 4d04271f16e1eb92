// The settings' dialog. Its form is the only place where their values are held.

import { byId } from "./dom.js";
import { load, save } from "./store.js";

const dialog = byId("settings");
const form = dialog.querySelector("form");
const fields = form.elements;

export const systemPrompt = () => (fields.system.value.trim() ? fields.system.value : "");

/** What is blank is left to the server. */
export function requestFields() {
    const numeric = (field) => (field.value ? field.valueAsNumber : undefined);
    return {
        temperature: numeric(fields.temperature),
        max_tokens: numeric(fields.max_tokens),
        reuse: fields.reuse.value || undefined,
        overflow: fields.overflow.value,
    };
}

/** Takes an entry of /v1/models. */
export function fitSettings(model) {
    const shift = byId("shift");
    shift.disabled = !model.allow_shift;
    byId("no-shift").hidden = model.allow_shift;
    if (!fields.reuse.value || (shift.checked && shift.disabled)) fields.reuse.value = model.reuse;
}

export const openSettings = () => dialog.showModal();

export const onSettingsClosed = (listener) => dialog.addEventListener("close", listener);

for (const [name, value] of Object.entries(load("settings", {}))) {
    if (fields[name]) fields[name].value = value;
}
form.addEventListener("input", () => save("settings", Object.fromEntries(new FormData(form))));
byId("open-settings").addEventListener("click", openSettings);
