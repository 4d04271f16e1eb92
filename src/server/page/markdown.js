// The little Markdown that replies use most, as nodes. Links, pictures and HTML stay text.

import { element } from "./dom.js";

const FENCE = /^(\s*)(`{3,})[^`]*$/;
const ITEM = /^\s*(?:[-*+]|(\d{1,9})[.)]) +/;
const HEADING = /^#{1,6} +/;
const INLINE = /(`[^`\n]+`|\*\*[^*\s][^*\n]*\*\*|(?<![\w*])\*[^*\s][^*\n]*(?<!\s)\*(?![\w*]))/;

function inline(text) {
    return text.split(INLINE).map((part, index) => {
        if (index % 2 === 0) return part;
        if (part.startsWith("**")) return element("strong", {}, part.slice(2, -2));
        return element(part[0] === "`" ? "code" : "em", {}, part.slice(1, -1));
    });
}

/** Each is {tag, lines}; a list's lines are its items. A fence may still be open. */
function blocksOf(text) {
    const blocks = [];
    let open = null;
    const begin = (block) => blocks.push((open = { ...block, lines: [] }));
    for (const line of text.split("\n")) {
        const [fence, item] = [FENCE.exec(line), ITEM.exec(line)];
        if (open?.tag === "pre") {
            const indent = line.startsWith(open.indent) ? open.indent.length : 0;
            if (fence && line.trim().startsWith(open.fence)) open = null;
            else open.lines.push(line.slice(indent));
        } else if (fence) {
            begin({ tag: "pre", indent: fence[1], fence: fence[2] });
        } else if (!line.trim()) {
            open = null;
        } else if (HEADING.test(line)) {
            blocks.push({ tag: "h3", lines: [line.replace(HEADING, "")] });
            open = null;
        } else if (item) {
            const tag = item[1] ? "ol" : "ul";
            if (open?.tag !== tag) begin({ tag, start: item[1] });
            open.lines.push(line.slice(item[0].length));
        } else {
            if (open?.tag !== "p") begin({ tag: "p" });
            open.lines.push(line);
        }
    }
    return blocks;
}

function build({ tag, start, lines }) {
    if (tag === "pre") return element(tag, { tabindex: 0 }, element("code", {}, lines.join("\n")));
    if (tag === "p" || tag === "h3") return element(tag, { dir: "auto" }, inline(lines.join("\n")));
    const items = lines.map((line) => element("li", {}, inline(line)));
    return element(tag, start ? { start } : {}, items);
}

const sources = new WeakMap();

/** For a text that only grows. Blocks that have not changed stay, with any selection in them. */
export function showMarkdown(parent, text) {
    const blocks = blocksOf(text);
    const shown = [...parent.children];
    for (const [index, block] of blocks.entries()) {
        const source = JSON.stringify(block);
        if (sources.get(shown[index]) === source) continue;
        const node = build(block);
        sources.set(node, source);
        if (shown[index]) shown[index].replaceWith(node);
        else parent.append(node);
    }
    for (const node of shown.slice(blocks.length)) node.remove();
}
