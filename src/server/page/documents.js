// The text of an attached file. Nothing is guessed: it is UTF-8, or what its byte-order mark says.

const SAVE_AS_TEXT = "Save it as plain text, or paste its text";
const SAVE_AS_CSV = "Save it as CSV";

/** Formats that are mistaken for text: how a file starts, its extension, a name, and a way out. */
const FORMATS = [
    ["%PDF-", /./, "a PDF document", "Paste its text, or get that with pdftotext"],
    ["{\\rtf", /./, "an RTF document", SAVE_AS_TEXT],
    ["PK\x03\x04", /\.doc[xm]$/i, "a Word document", SAVE_AS_TEXT],
    ["PK\x03\x04", /\.odt$/i, "an OpenDocument text", SAVE_AS_TEXT],
    ["PK\x03\x04", /\.(xls[xm]|ods)$/i, "a spreadsheet", SAVE_AS_CSV],
    ["PK\x03\x04", /\.(pptx|odp)$/i, "a presentation", "Paste its text"],
    ["PK\x03\x04", /\.epub$/i, "an EPUB book", "Get its text with pandoc"],
    ["PK\x03\x04", /./, "a ZIP archive", "Unpack it, and attach its text files"],
    ["\xd0\xcf\x11\xe0", /./, "an Office file", "Save it as plain text or CSV"],
    ["\x1f\x8b", /./, "a gzip archive", "Unpack it"],
];

const startsWith = (bytes, start) =>
    [...start].every((letter, index) => bytes[index] === letter.charCodeAt(0));

const decoder = (encoding) => (bytes) => new TextDecoder(encoding, { fatal: true }).decode(bytes);

/** TextDecoder has no UTF-32. Like it, this throws at bad bytes and drops the mark. */
const utf32 = (littleEndian) => (bytes) => {
    const view = new DataView(bytes.buffer);
    let text = "";
    for (let at = 4; at < bytes.length; at += 4) {
        text += String.fromCodePoint(view.getUint32(at, littleEndian));
    }
    return text;
};

/** By byte-order mark. The first match counts. */
const DECODERS = [
    ["\xff\xfe\0\0", utf32(true)],
    ["\0\0\xfe\xff", utf32(false)],
    ["\xff\xfe", decoder("utf-16le")],
    ["\xfe\xff", decoder("utf-16be")],
    ["", decoder("utf-8")],
];

/** With LF for every line end, and no white space at its end. Null if the bytes are not text. */
export function decodeText(bytes) {
    const [, decode] = DECODERS.find(([mark]) => startsWith(bytes, mark));
    try {
        const text = decode(bytes);
        return text.includes("\0") ? null : text.replace(/\r\n?/g, "\n").trimEnd();
    } catch {
        return null;
    }
}

/** Throws an Error that is fit to show if the file has no text that can be read. */
export function documentText(name, bytes) {
    const [, , format, remedy] =
        FORMATS.find(([start, pattern]) => startsWith(bytes, start) && pattern.test(name)) ?? [];
    if (format) throw new Error(`“${name}” is ${format}, not plain text. ${remedy}.`);
    const text = decodeText(bytes);
    if (text) return text;
    if (text === "") throw new Error(`“${name}” is empty.`);
    if (bytes.includes(0)) throw new Error(`“${name}” is not UTF-8 text, a picture or a sound.`);
    throw new Error(`“${name}” is not in UTF-8. Save it again with that encoding.`);
}
