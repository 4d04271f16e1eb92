// A bar of shares, and its legend. A share is {kind, value, text}; its kind picks the pattern.

import { element } from "./dom.js";

/** With `whole`, what the shares leave of it stays empty. The legend says it all in words. */
export function bar(shares, whole = 0) {
    const rest = whole - shares.reduce((sum, { value }) => sum + value, 0);
    const shown = [...shares, { kind: "free", value: rest }].filter(({ value }) => value > 0);
    const segments = shown.map(({ kind, value }) => {
        const segment = element("span", { class: `share ${kind}` });
        segment.style.flexGrow = Math.max(value, 1);
        return segment;
    });
    return element("div", { class: "bar", "aria-hidden": true }, segments);
}

export const legend = (shares) =>
    element("ul", { class: "legend" }, shares.map(({ kind, text }) =>
        element("li", {}, element("span", { class: `share ${kind}` }), text)));
