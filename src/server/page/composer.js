// Where a message is written. A draft is {text, files}.

import { fileChip, readAttachment } from "./attachments.js";
import { announce, byId, element, fill } from "./dom.js";

const field = byId("message");
let files = [];
let reading = Promise.resolve(); // of all that was attached, in order

export const showError = (text) => fill(byId("error"), text);

export const focusComposer = () => field.focus();

export const peekDraft = () => ({ text: field.value, files });

export const isEmpty = ({ text, files }) => !text.trim() && files.length === 0;

export function setDraft(draft) {
    field.value = draft.text;
    files = draft.files.map((file) => ({ ...file }));
    showFiles();
    fitField();
}

export function takeDraft() {
    const draft = peekDraft();
    setDraft({ text: "", files: [] });
    return draft;
}

/** Puts a draft before whatever has been written since it was taken. */
export function returnDraft(draft) {
    const text = [draft.text, field.value].filter(Boolean).join("\n\n");
    setDraft({ text, files: [...draft.files, ...files] });
}

/** The two are one button, so that it keeps the focus. */
export function showBusy(busy) {
    byId("send").textContent = busy ? "Stop" : "Send";
    byId("send").type = busy ? "button" : "submit";
}

function fitField() {
    field.style.height = "auto";
    field.style.height = `${field.scrollHeight}px`;
}

function pendingChip(file) {
    const low = element("input", { type: "checkbox", change: () => (file.low = low.checked) });
    low.checked = Boolean(file.low);
    const remove = () => {
        files = files.filter((other) => other !== file);
        showFiles();
        focusComposer();
    };
    const named = { type: "button", class: "quiet", "aria-label": `Remove ${file.name}` };
    return fileChip(file,
        file.kind === "picture" && element("label", {}, low, "Low detail"),
        element("button", { ...named, click: remove }, "×"));
}

const showFiles = () => fill(byId("pending"), files.map(pendingChip));

function attach(list) {
    const chosen = [...list];
    reading = reading.then(async () => {
        const problems = [];
        for (const file of chosen) {
            try {
                const attachment = await readAttachment(file);
                files.push(attachment);
                byId("pending").append(pendingChip(attachment));
                announce(`Attached ${file.name}.`);
            } catch (error) {
                problems.push(error.message);
            }
        }
        showError(problems.join(" "));
    });
}

function listenForFiles() {
    const picker = byId("file");
    byId("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
        attach(picker.files);
        picker.value = "";
    });
    field.addEventListener("paste", (event) => {
        const { files, types } = event.clipboardData;
        // An office program offers a picture of its text too.
        const isText = types.includes("text/html") && types.includes("text/plain");
        if (files.length === 0 || isText) return;
        event.preventDefault();
        attach(files);
    });
    for (const name of ["dragover", "dragleave", "drop"]) {
        addEventListener(name, (event) => {
            if (!event.dataTransfer.types.includes("Files")) return;
            event.preventDefault();
            document.body.classList.toggle("dropping", name === "dragover");
            if (name === "drop") attach(event.dataTransfer.files);
        });
    }
}

/** `send` is called once every attached file has been read. */
export function startComposer({ send, stop }) {
    const submit = (event) => {
        event.preventDefault();
        reading.then(send);
    };
    byId("composer").addEventListener("submit", submit);
    byId("send").addEventListener("click", (event) => {
        if (event.target.type === "submit") return;
        event.preventDefault(); // it may be the submit button again before this click is over
        stop();
    });
    field.addEventListener("keydown", (event) => {
        const onTouch = matchMedia("(pointer: coarse)").matches; // its keyboard has no Shift+Enter
        const sends = event.ctrlKey || event.metaKey || !(event.shiftKey || onTouch);
        if (event.key === "Enter" && sends && !event.isComposing) submit(event);
    });
    field.addEventListener("input", fitField);
    addEventListener("resize", fitField);
    listenForFiles();
}
