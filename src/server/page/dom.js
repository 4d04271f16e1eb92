// Builds nodes. A string always becomes text, and the page's policy forbids every other way.

export const byId = (id) => document.getElementById(id);

function complete(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") node.addEventListener(name, value);
        else node.setAttribute(name, value);
    }
    return fill(node, children);
}

/** Replaces a node's children. Arrays are flattened, and what is false or empty is left out. */
export function fill(node, ...children) {
    const fragment = new DocumentFragment();
    for (const child of children.flat(Infinity)) if (child) fragment.append(child);
    node.replaceChildren(fragment);
    return node;
}

/** An attribute whose value is a function listens to the event of that name. */
export const element = (tag, attributes = {}, ...children) =>
    complete(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
    complete(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Leaves equal text alone, so that a live region does not say it again. */
export function setText(node, text) {
    if (node.textContent !== text) node.textContent = text;
}

/** For screen readers. */
export function announce(text) {
    fill(byId("announcer"), text);
}
