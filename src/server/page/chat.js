// The conversation, and all that changes it.
//
// A turn is {question, reply}. The question is a draft. The reply has `text`, `reasoning`,
// `hadSystem` and a `state`: "prefill", "writing", and then "stopped", "failed" or the server's
// finish reason. It gains `progress`, `cache`, `timings` and `error` as they come, and
// `unseen`: the names of the files that were pruned from its prompt.

import { streamChat } from "./api.js";
import { contentOf, prunedFiles } from "./attachments.js";
import * as composer from "./composer.js";
import { announce, byId } from "./dom.js";
import { summary } from "./report.js";
import { onSettingsClosed, openSettings, requestFields, systemPrompt } from "./settings.js";
import { load, save } from "./store.js";
import * as transcript from "./transcript.js";

let turns = load("turns", []);
let undone = null; // the turns as they were before some were dropped
let editing = null; // {index, draft}: the message in the composer, and what that held before
let running = null; // {controller, ended}
let onChange;

function show(next) {
    turns = next;
    transcript.showTurns(turns, systemPrompt());
    transcript.showDoomed(editing?.index ?? null);
}

function offerUndo(before, text = "") {
    undone = before;
    byId("undo-note").hidden = !before;
    byId("undo-text").textContent = text;
    if (before) announce(text);
}

function messagesOf(history, question) {
    const system = systemPrompt();
    const asked = (draft) => ({ role: "user", content: contentOf(draft) });
    const answered = ({ text, reasoning }) =>
        ({ role: "assistant", content: text, reasoning_content: reasoning || undefined });
    return [
        ...(system ? [{ role: "system", content: system }] : []),
        ...history.flatMap((turn) => [asked(turn.question), answered(turn.reply)]),
        asked(question),
    ];
}

async function receive(reply, history, question, signal) {
    const messages = messagesOf(history, question);
    let frame = 0;
    try {
        for await (const event of streamChat({ messages, ...requestFields() }, signal)) {
            reply.text += event.text ?? "";
            reply.reasoning += event.reasoning ?? "";
            for (const name of ["progress", "cache", "timings"]) {
                reply[name] = event[name] ?? reply[name];
            }
            reply.unseen = reply.cache && prunedFiles(history, reply.cache).map(({ name }) => name);
            if (event.finish) reply.state = event.finish;
            else if (!event.progress && reply.state === "prefill") reply.state = "writing";
            frame ||= requestAnimationFrame(() => {
                frame = 0;
                transcript.showLastReply(turns);
            });
        }
    } catch (error) {
        if (reply.timings) return; // it was whole already
        if (reply.state === "prefill") reply.cache = undefined; // a plan that was not carried out
        reply.state = signal.aborted ? "stopped" : "failed";
        if (!signal.aborted) reply.error = error.message;
    } finally {
        cancelAnimationFrame(frame);
    }
}

/** Makes the question the turn at `index`, in place of all from there on. If that fails before any
 * text has come, the turns are put back and `giveBack` is called. */
function ask(index, question, giveBack) {
    const [before, history] = [turns, turns.slice(0, index)];
    const reply = { text: "", reasoning: "", state: "prefill", hadSystem: Boolean(systemPrompt()) };
    const controller = new AbortController();
    composer.showError("");
    composer.showBusy(true);
    offerUndo(null);
    show([...history, { question, reply }]);
    transcript.followEnd();
    announce("Waiting for the reply.");
    const ended = receive(reply, history, question, controller.signal).then(() => {
        running = null;
        composer.showBusy(false);
        if (reply.error && !reply.text && !reply.reasoning) {
            giveBack?.();
            show(before);
            composer.showError(reply.error);
        } else {
            show(turns);
            const replaced = before.length - index;
            if (replaced > 1) offerUndo(before, "The later messages were dropped.");
            else if (replaced && !reply.timings) offerUndo(before, "The last turn was replaced.");
            const ending = reply.error ?? (reply.state === "stopped" ? "Stopped." : summary(reply));
            announce(`${reply.text} ${ending}`);
        }
        onChange();
    });
    running = { controller, ended };
    onChange();
}

async function stop() {
    while (running) {
        running.controller.abort();
        await running.ended;
    }
}

/** Puts a question in the composer, and keeps what was there for later. */
function beginEdit(index, question) {
    editing = { index, draft: composer.takeDraft() };
    composer.setDraft(question);
    byId("edit-note").hidden = false;
    byId("edit-text").textContent = `Editing message ${index + 1}. What follows will be replaced.`;
    transcript.showDoomed(index);
}

function endEdit() {
    if (!editing) return;
    composer.setDraft(editing.draft);
    editing = null;
    byId("edit-note").hidden = true;
    transcript.showDoomed(null);
}

function send() {
    if (running || composer.isEmpty(composer.peekDraft())) return;
    const question = composer.takeDraft();
    const edited = editing?.index ?? null;
    endEdit();
    ask(edited ?? turns.length, question, () =>
        edited === null ? composer.returnDraft(question) : beginEdit(edited, question));
}

/** For a button: its change waits for any reply to stop, and leaves the focus in the composer. */
const command = (change) => async (argument) => {
    await stop();
    endEdit();
    composer.focusComposer();
    change(argument);
};

const edit = command((index) => {
    if (index >= turns.length) return;
    offerUndo(null);
    beginEdit(index, turns[index].question);
    announce(byId("edit-text").textContent);
});

const retry = command((index) => index < turns.length && ask(index, turns[index].question));

const newChat = command(() => {
    if (turns.length > 0) offerUndo(turns, "This is a new chat.");
    composer.showError("");
    show([]);
});

const undo = command(() => {
    if (undone) show(undone);
    offerUndo(null);
});

/** For a reload. False if it is too large for the browser to keep. */
function keep() {
    const settled = turns.map(({ question, reply }, index) => {
        const cut = running && index === turns.length - 1;
        const cache = reply.state === "prefill" ? undefined : reply.cache;
        return { question, reply: cut ? { ...reply, cache, state: "stopped" } : reply };
    });
    return [save("turns", settled), save("draft", composer.peekDraft())].every(Boolean);
}

/** `changed` is called when a request starts, and when it ends. */
export function startChat(changed) {
    onChange = changed;
    transcript.startTranscript({ edit, retry, editSystem: openSettings });
    composer.startComposer({ send, stop });
    composer.returnDraft(load("draft", { text: "", files: [] }));
    onSettingsClosed(() => show(turns));
    byId("new-chat").addEventListener("click", newChat);
    byId("undo").addEventListener("click", undo);
    byId("cancel-edit").addEventListener("click", command(() => {}));
    addEventListener("keydown", (event) => {
        if (event.key !== "Escape" || event.isComposing || event.target.closest("dialog")) return;
        if (running) stop();
        else endEdit();
    });
    addEventListener("beforeunload", (event) => keep() || event.preventDefault());
    document.addEventListener("visibilitychange", () => document.hidden && keep());
    show(turns);
}
