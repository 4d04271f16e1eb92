// Files in a message. An attachment is {kind, name, size, data}, where `data` is the text of a
// "text" and the data: URL of a "picture" or a "sound". A picture may be `low` in detail.

import { decodeText, documentText } from "./documents.js";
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

/** Browsers give many pictures and sounds no type, and give some source files, such as .ts, the
 * type of a video. */
function kindOf({ name, type }, content) {
    if (/\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])$/i.test(name)) return "picture";
    if (/\.(wav|mp3|flac|ogg|opus|aac|m4a|mp4|mov|webm|mkv)$/i.test(name)) return "sound";
    const kind = { image: "picture", audio: "sound", video: "sound" }[type.split("/")[0]];
    return kind && decodeText(content) === null ? kind : "text";
}

const readUrl = (file) =>
    new Promise((resolve, reject) => {
        const reader = new FileReader();
        reader.onload = () => resolve(reader.result);
        reader.onerror = () => reject(reader.error);
        reader.readAsDataURL(file);
    });

export async function readAttachment(file) {
    const { name, size } = file;
    if (size > MOST_BYTES) throw new Error(`“${name}” is larger than ${bytes(MOST_BYTES)}.`);
    const unreadable = () => {
        throw new Error(`“${name}” cannot be read. If it is a folder, attach its files.`);
    };
    const content = new Uint8Array(await file.arrayBuffer().catch(unreadable));
    const kind = kindOf(file, content);
    checkKind(name, kind);
    const data =
        kind === "text" ? documentText(name, content) : await readUrl(file).catch(unreadable);
    return { kind, name, size, data };
}

function mediaPart({ kind, name, data, low }) {
    if (kind === "picture") {
        return { type: "image_url", image_url: { url: data, detail: low ? "low" : "auto" } };
    }
    const base64 = data.slice(data.indexOf(",") + 1);
    return { type: "input_audio", input_audio: { data: base64, format: extension(name) } };
}

const isDocument = (file) => file.kind === "text";

/** A message's `content`. The files come first, so that another question about them is a hit. With
 * `keep`, a document stays when its message is pruned. */
export function contentOf({ text, files }) {
    if (files.length === 0) return text;
    const documentPart = ({ name, data }) =>
        ({ type: "text", text: `${name}:\n${data}`, keep: true });
    return [
        ...files.filter((file) => !isDocument(file)).map(mediaPart),
        ...files.filter(isDocument).map(documentPart),
        ...(text ? [{ type: "text", text }] : []),
    ];
}

/** The files of these turns that a request did not show the model, by its reply's `cache`. */
export function prunedFiles(turns, { pruned_messages, pruned_documents = 0 }) {
    const files = turns.slice(0, pruned_messages / 2).flatMap((turn) => turn.question.files);
    const kept = files.filter(isDocument).slice(pruned_documents);
    return files.filter((file) => !kept.includes(file));
}

/** Most browsers cannot show HEIC or TIFF, and then the picture's kind stands in for it. */
function preview({ kind, data }) {
    const label = element("span", { class: "kind" }, kind);
    if (kind !== "picture") return label;
    return element("img", { src: data, alt: "", error: ({ target }) => target.replaceWith(label) });
}

/** An item of a list of files, which ends with the `extras`. */
export const fileChip = (file, ...extras) =>
    element("li", {},
        preview(file),
        element("span", { class: "name", title: file.name }, file.name),
        element("small", {}, bytes(file.size)),
        extras);
