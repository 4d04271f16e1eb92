// What the cache did for one turn, from the start of its prefill on.

import { bar, legend } from "./bar.js";
import { element } from "./dom.js";
import { count, duration, number, percent } from "./format.js";

export function tokenShares(prefix, shifted, computed, rest = "computed") {
    const share = (kind, value, word = kind) => ({ kind, value, text: `${number(value)} ${word}` });
    return [
        share("reused", prefix),
        shifted > 0 && share("shifted", shifted),
        share("computed", computed, rest),
    ].filter(Boolean);
}

const counts = (cache) => [cache.prefix_tokens, cache.shifted_tokens, cache.computed_tokens];

function progressReport({ cache, progress }) {
    const { done = 0, total = 0 } = progress ?? {};
    const text = cache && progress
        ? `Reading the prompt: ${number(done)} of ${count(total, "token")}`
        : progress ? "Waiting in the queue" : "Sending";
    const shares = cache ? tokenShares(...counts(cache), "to compute") : [];
    const filled = shares.map((share) => {
        if (share.kind === "reused") return share;
        const part = (done - cache.prefix_tokens) / (total - cache.prefix_tokens);
        return { ...share, value: share.value * part };
    });
    const meter = element("div", { role: "progressbar", "aria-label": "Prefill" },
        bar(filled, total));
    Object.assign(meter, { ariaValueNow: done, ariaValueMax: total || 1, ariaValueText: text });
    return [meter, element("div", { class: "figures" }, legend(shares), element("p", {}, text))];
}

function speed({ timings }) {
    if (!timings) return "";
    const { queue_ms, prompt_ms, predicted_n, predicted_ms } = timings;
    const first = `First token in ${duration(queue_ms + prompt_ms)}`;
    if (predicted_n < 2 || !predicted_ms) return first;
    return `${first} · ${number((1000 * (predicted_n - 1)) / predicted_ms)}\u00a0tokens/s`;
}

function missNote(miss, place) {
    if (miss.reason === "cold") return "Cold: nothing in the cache starts like this prompt.";
    if (miss.reason === "off") return "Reuse was off.";
    const link = place && element("button", { class: "link", click: place.show }, place.name);
    return [`First miss at token ${number(miss.token)}`, link && [", in ", link], "."];
}

function unseenNote({ unseen = [] }) {
    const names = new Intl.ListFormat("en").format(unseen.map((name) => `“${name}”`));
    return names && `The context had no room for ${names}, which the model did not get.`;
}

/** `place` is the {name, show} of the message that the reply's miss points at, if any. */
export function report(reply, place) {
    const { cache } = reply;
    if (reply.state === "prefill") return progressReport(reply);
    if (!cache) return [];
    const shares = tokenShares(...counts(cache));
    const notes = [
        cache.miss && missNote(cache.miss, place),
        cache.pruned_messages > 0 &&
            `Pruned ${count(cache.pruned_messages, "message")} to fit the context.`,
        cache.evicted_tokens > 0 && `Evicted ${count(cache.evicted_tokens, "token")}.`,
        !cache.exact && "Approximate: a cold run may answer differently.",
    ].filter(Boolean);
    const unseen = unseenNote(reply);
    return [
        unseen && element("p", { class: "problem" }, unseen),
        bar(shares),
        element("div", { class: "figures" }, legend(shares), element("p", {}, speed(reply))),
        notes.length > 0 && element("p", { class: "notes" }, notes.map((note) => [note, " "])),
    ];
}

/** For a screen reader. */
export function summary(reply) {
    const { cache } = reply;
    if (!cache) return "";
    const cached = cache.prefix_tokens + cache.shifted_tokens;
    const share = percent(cached, cached + cache.computed_tokens);
    return `${unseenNote(reply)} ${share} of the prompt came from the cache.`.trim();
}
