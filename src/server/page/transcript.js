// The conversation on the screen. chat.js describes a turn.

import { fileChip, prunedFiles } from "./attachments.js";
import { byId, element, fill, setText } from "./dom.js";
import { number } from "./format.js";
import { showMarkdown } from "./markdown.js";
import { report } from "./report.js";

const ENDINGS = { stopped: "Stopped.", length: "Cut short by the limit on tokens." };

const scroller = byId("scroller");
const views = new WeakMap(); // of turns, so that drawing again keeps the focus and any selection
let actions; // {edit(index), retry(index), editSystem()}
let system; // a message, as made below
let messages = []; // the others, in order
let following = true; // the end stays in view

function message(kind, name, title, button, ...body) {
    const marks = element("span", { class: "marks" });
    const node = element("article", { class: `message ${kind}`, tabindex: -1, "aria-label": name },
        element("header", {}, element("h2", {}, title), marks, button), body);
    const show = () => {
        node.focus({ preventScroll: true });
        node.scrollIntoView({ block: "center" });
    };
    return { node, marks, name, show };
}

const action = (text, label, click) =>
    element("button", { class: "quiet", "aria-label": label, click }, text);

const sentChip = (file) =>
    fileChip(file,
        file.low && element("small", {}, "low detail"),
        file.kind === "sound" &&
            element("audio", { src: file.data, controls: "", "aria-label": file.name }));

function makeView({ question }, index) {
    const n = index + 1;
    const parts = {
        thoughts: element("p", { dir: "auto" }),
        text: element("div", { class: "prose" }),
        ending: element("p", { class: "ending" }),
        report: element("footer", { class: "report" }),
    };
    parts.reasoning = element("details", { class: "reasoning" },
        element("summary", {}, "Reasoning"), parts.thoughts);
    const asked = message("question", `message ${n}`, `Message ${n}`,
        action("Edit", `Edit message ${n}`, () => actions.edit(index)),
        element("ul", { class: "files" }, question.files.map(sentChip)),
        question.text && element("p", { class: "literal", dir: "auto" }, question.text));
    const answered = message("reply", `reply ${n}`, `Reply ${n}`,
        action("Retry", `Retry reply ${n}`, () => actions.retry(index)),
        parts.reasoning, parts.text, parts.ending, parts.report);
    return { ...parts, messages: [asked, answered] };
}

/** The message that a miss points at. Its index counts a system message, if one was sent. */
function placeOfMiss({ cache, hadSystem }) {
    const index = cache?.miss?.reason === "diverged" ? cache.miss.message : null;
    if (index === null) return null;
    return hadSystem && index === 0 ? system : messages[index - Number(hadSystem)];
}

function drawReply(turn) {
    const { reply } = turn;
    const view = views.get(turn);
    view.messages[1].node.ariaBusy = reply.state === "prefill" || reply.state === "writing";
    view.reasoning.hidden = !reply.reasoning;
    setText(view.thoughts, reply.reasoning);
    const thinking = Boolean(reply.reasoning) && !reply.text;
    if (thinking !== view.thinking) view.reasoning.open = view.thinking = thinking;
    showMarkdown(view.text, reply.text);
    setText(view.ending, reply.error ?? ENDINGS[reply.state] ?? "");
    view.ending.classList.toggle("problem", Boolean(reply.error));
    const { state, progress, cache, timings } = reply;
    const figures = JSON.stringify([state === "prefill", progress, cache, timings]);
    if (figures !== view.figures) fill(view.report, report(reply, placeOfMiss(reply)));
    view.figures = figures;
}

/** For messages[index], which was pruned. */
function prunedMark(turns, index, gone) {
    const files = index % 2 === 0 ? turns[index / 2].question.files : [];
    const kept = files.filter((file) => !gone.includes(file)).map(({ name }) => name);
    if (kept.length === 0) return "Pruned: the model no longer sees this";
    return `Pruned, but the model still sees ${kept.join(", ")}`;
}

/** The marks are those of the last request that got as far as the cache. */
function drawMarks(turns) {
    const reply = turns.findLast((turn) => turn.reply.cache)?.reply;
    const missed = reply && placeOfMiss(reply);
    const gone = reply && prunedFiles(turns, reply.cache);
    for (const [index, each] of [system, ...messages].entries()) {
        const pruned = index > 0 && index <= (reply?.cache.pruned_messages ?? 0);
        const miss = each === missed && `First miss, at token ${number(reply.cache.miss.token)}`;
        each.node.classList.toggle("pruned", pruned);
        setText(each.marks, pruned ? prunedMark(turns, index - 1, gone) : miss || "");
    }
}

export function showTurns(turns, systemPrompt) {
    for (const [index, turn] of turns.entries()) {
        if (!views.has(turn)) views.set(turn, makeView(turn, index));
    }
    messages = turns.flatMap((turn) => views.get(turn).messages);
    system.node.hidden = !systemPrompt;
    setText(system.node.lastChild, systemPrompt);
    const transcript = byId("transcript");
    const nodes = [system, ...messages].map(({ node }) => node);
    const kept = nodes.filter((node, index) => transcript.children[index] === node).length;
    for (const node of [...transcript.children].slice(kept)) node.remove();
    transcript.append(...nodes.slice(kept));
    byId("welcome").hidden = turns.length > 0;
    turns.forEach(drawReply);
    drawMarks(turns);
}

/** Draws only what a stream changes. */
export function showLastReply(turns) {
    drawReply(turns.at(-1));
    drawMarks(turns);
}

/** Sets apart the turns from `first` on, which an edit would replace. Null is none. */
export function showDoomed(first) {
    for (const [index, { node }] of messages.entries()) {
        node.classList.toggle("doomed", first !== null && index >= 2 * first);
    }
}

export function followEnd() {
    following = true;
    scroller.scrollTop = scroller.scrollHeight;
}

export function startTranscript(handlers) {
    actions = handlers;
    system = message("system", "the system prompt", "System prompt",
        action("Edit", "Edit the system prompt", actions.editSystem),
        element("p", { class: "literal", dir: "auto" }));

    // Only scrolling up lets go: the text may have grown again by the time that the event comes.
    let before = 0;
    scroller.addEventListener("scroll", () => {
        const { scrollTop, scrollHeight, clientHeight } = scroller;
        if (scrollHeight - scrollTop - clientHeight < 8) following = true;
        else if (scrollTop < before) following = false;
        before = scrollTop;
    });
    const observer = new ResizeObserver(() => following && followEnd());
    observer.observe(byId("transcript"));
    observer.observe(scroller);
}
