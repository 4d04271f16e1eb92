// The picture of the cache's tree. Tokens run from left to right, and each branch has a row.

import { layOut } from "./branches.js";
import { byId, fill, setText, shape } from "./dom.js";
import { brief, count, number } from "./format.js";

const MOST_ROWS = 14;
const [ROW, TOP, LEFT, RIGHT] = [22, 24, 5, 58]; // in pixels

/** Up to five round numbers from 0. */
function ticks(longest) {
    const unit = 10 ** Math.floor(Math.log10(longest / 4));
    const step = Math.max(1, unit * [1, 2, 5, 10].find((factor) => 4 * unit * factor >= longest));
    return Array.from({ length: Math.floor(longest / step) + 1 }, (_, index) => index * step);
}

const thickness = (run) => Math.min(9, 2.5 + 2 * Math.log2(run.leaves));

/** One path for each stretch of equal looks, since a branch may have thousands of runs. */
function strokes(branch, x, y) {
    const paths = new Map();
    for (const run of branch.runs) {
        const looks = `${Math.round(thickness(run))} ${run.active ? "active" : "kept"}`;
        const from = Math.max(x(run.start), branch.left);
        const to = Math.max(x(run.start + run.tokens), from);
        paths.set(looks, `${paths.get(looks) ?? ""}M${from} ${y}H${to}`);
    }
    return [...paths].map(([looks, d]) => {
        const [width, state] = looks.split(" ");
        return shape("path", { class: state, d, "stroke-width": width });
    });
}

function draw({ rows, folded }, width) {
    const longest = Math.max(...rows.map((branch) => branch.end));
    const x = (token) => LEFT + (token / longest) * (width - LEFT - RIGHT);
    const y = (branch) => TOP + ROW * (rows.indexOf(branch) + 0.5);
    const grid = ticks(longest).map((token) => [
        shape("path", { class: "grid", d: `M${x(token)} ${TOP - 4}v${ROW * rows.length + 4}` }),
        shape("text", { x: x(token), y: 9, "text-anchor": "middle" }, brief(token)),
    ]);
    const branches = rows.map((branch) => {
        const [from, to, at] = [x(branch.start), x(branch.end), y(branch)];
        const bend = rows.includes(branch.parent) ? Math.min(7, to - from) : 0;
        const hidden = folded.filter(({ parent }) => parent === branch);
        const notches = new Set(hidden.map(({ run }) => `M${Math.round(x(run.start))} ${at}v10`));
        const active = branch.runs.at(-1).active;
        return shape("g", { class: "branch" },
            shape("title", {}, `Tokens ${number(branch.start)} to ${number(branch.end)}`),
            bend > 0 && shape("path", {
                class: "fork",
                d: `M${from} ${y(branch.parent)}V${at - bend}q0 ${bend} ${bend} ${bend}`,
            }),
            shape("path", { class: "notch", d: [...notches].join("") }),
            strokes({ ...branch, left: from + bend }, x, at),
            shape("circle", { class: active ? "active" : "kept", cx: to, cy: at, r: 4 }),
            shape("text", { x: to + 10, y: at }, active ? "in use" : number(branch.end)));
    });
    return [grid, branches];
}

function caption({ rows, folded, leaves }, { donors }) {
    const tokens = folded.reduce((sum, { run }) => sum + run.weight, 0);
    const smaller = count(leaves - rows.length, "smaller branch", "smaller branches");
    return [
        rows.length === 0
            ? "Nothing is cached under this key."
            : "Each line is a sequence of tokens, thick where it is shared. " +
              "It forks between pages of 64.",
        folded.length > 0 &&
            `Not drawn: ${smaller} with ${count(tokens, "token")}. Notches show where they fork.`,
        donors > 0 && `Kept apart for shifted reuse: ${count(donors, "sequence")}.`,
    ].filter(Boolean).join(" ");
}

/** Takes the reply of /cache. */
export function showTree(cache) {
    const picture = byId("tree");
    const layout = layOut(cache.nodes, MOST_ROWS);
    const { rows, leaves } = layout;
    const size = `${count(cache.tokens, "token")} in ${count(leaves, "branch", "branches")}`;
    const ends = rows.map((branch) => `${number(branch.start)} to ${number(branch.end)}`);
    picture.ariaLabel = rows.length ? `${size}, over tokens ${ends.join("; ")}` : "An empty tree";
    picture.style.height = `${rows.length && TOP + ROW * rows.length}px`;
    fill(picture, rows.length > 0 && draw(layout, picture.getBoundingClientRect().width));
    setText(byId("tree-size"), rows.length ? size : "");
    setText(byId("tree-note"), caption(layout, cache));
}
