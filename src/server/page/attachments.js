// Files in a message. An attachment is {kind, name, size, data}, where `data` is the text of a
// "text" and the data: URL of a "picture" or a "sound". A picture may be `low` in detail.

import { element } from "./dom.js";
import { bytes } from "./format.js";

const MOST_BYTES = 96 << 20; // in base64 it fills the largest body that the server takes

const NEEDS = {
    picture: { modality: "image", lack: "see", cure: "Serve one that can, such as SmolVLM" },
    sound: { modality: "audio", lack: "hear", cure: "Start the server with --speech-model" },
};

let modalities = null; // until the model is known, the server has the last word

/** Takes an entry of /v1/models. */
export const fitAttachments = (model) => (modalities = model.input_modalities);

function checkKind(name, kind) {
    const { modality, lack, cure } = NEEDS[kind] ?? {};
    if (!modality || !modalities || modalities.includes(modality)) return;
    throw new Error(`“${name}” is a ${kind}, but this model cannot ${lack}. ${cure}.`);
}

const extension = (name) => name.split(".").pop().toLowerCase();

function kindOf({ name, type }) {
    if (type.startsWith("image/") && type !== "image/svg+xml") return "picture";
    if (type.startsWith("audio/") || /\.(wav|mp3|flac|ogg|opus)$/i.test(name)) return "sound";
    return "text";
}

const readUrl = (file) =>
    new Promise((resolve, reject) => {
        const reader = new FileReader();
        reader.onload = () => resolve(reader.result);
        reader.onerror = () => reject(reader.error);
        reader.readAsDataURL(file);
    });

/** Null if it is not text. */
async function readText(file) {
    const content = new Uint8Array(await file.arrayBuffer());
    if (content.includes(0)) return null;
    try {
        return new TextDecoder("utf-8", { fatal: true }).decode(content);
    } catch {
        return null;
    }
}

export async function readAttachment(file) {
    const { name, size } = file;
    if (size > MOST_BYTES) throw new Error(`“${name}” is larger than ${bytes(MOST_BYTES)}.`);
    const kind = kindOf(file);
    checkKind(name, kind);
    const data = await (kind === "text" ? readText(file) : readUrl(file)).catch(() => {
        throw new Error(`“${name}” cannot be read. If it is a folder, attach its files.`);
    });
    if (data === null) throw new Error(`“${name}” is not UTF-8 text, a picture or a sound.`);
    return { kind, name, size, data };
}

function mediaPart({ kind, name, data, low }) {
    if (kind === "picture") {
        return { type: "image_url", image_url: { url: data, detail: low ? "low" : "auto" } };
    }
    const base64 = data.slice(data.indexOf(",") + 1);
    return { type: "input_audio", input_audio: { data: base64, format: extension(name) } };
}

/** A message's `content`. The files come first, so that another question about them is a hit. */
export function contentOf({ text, files }) {
    const documents = files.filter((file) => file.kind === "text");
    const media = files.filter((file) => file.kind !== "text").map(mediaPart);
    const whole = [...documents.map(({ name, data }) => `${name}:\n${data}`), text]
        .filter(Boolean)
        .join("\n\n");
    if (media.length === 0) return whole;
    return whole ? [...media, { type: "text", text: whole }] : media;
}

/** An item of a list of files, which ends with the `extras`. */
export const fileChip = ({ kind, name, size, data }, ...extras) =>
    element("li", {},
        kind === "picture"
            ? element("img", { src: data, alt: "" })
            : element("span", { class: "kind" }, kind),
        element("span", { class: "name", title: name }, name),
        element("small", {}, bytes(size)),
        extras);
