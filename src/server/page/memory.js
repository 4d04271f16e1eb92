// The server's memory and its totals, from /metrics. A figure that the server lacks is left out.

import { bar, legend } from "./bar.js";
import { byId, element, fill, setText } from "./dom.js";
import { bytes, count, number, percent } from "./format.js";
import { tokenShares } from "./report.js";

const TIER = /^tier_up\{tier="(.+)"/;

const line = (name, value) =>
    element("p", { class: "line" }, element("span", {}, name), element("span", {}, value));

function gauge(name, used, limit, shares = [{ kind: "reused", value: used }]) {
    if (!limit) return null;
    return element("div", { class: "gauge" },
        line(name, `${bytes(used)} of ${bytes(limit)}`),
        bar(shares, limit),
        shares.length > 1 && legend(shares));
}

/** A tier below memory. Only a folder has a size. */
function tier(name, metrics) {
    const read = (figure) => metrics[`tier_${figure}{tier="${name}"}`];
    const title = name[0].toUpperCase() + name.slice(1);
    const [fetched, written] = [read("read_pages_total"), read("written_pages_total")];
    const traffic = `${count(fetched, "page")} read, ${number(written)} written`;
    return element("div", { class: "tier" },
        gauge(title, read("used_bytes"), read("limit_bytes")) ??
            line(title, read("up") ? "Connected" : ""),
        element("p", { class: "note" }, traffic),
        !read("up") &&
            element("p", { class: "problem" }, "Out of reach. Requests go on without it."));
}

export function showMemory(metrics) {
    const { kv_used_bytes: used, kv_active_bytes: active, peak_resident_bytes: peak } = metrics;
    const share = (kind, value, name) => ({ kind, value, text: `${bytes(value)} ${name}` });
    const kept = Math.max(0, used - active);
    const shares = [share("reused", kept, "kept"), share("computed", active, "in use")];
    const tiers = Object.keys(metrics).flatMap((key) => TIER.exec(key)?.[1] ?? []);
    fill(byId("memory"),
        gauge("KV cache", used, metrics.kv_limit_bytes, shares),
        gauge("Pictures and sound", metrics.media_used_bytes, metrics.media_limit_bytes),
        peak > 0 && line("Peak of the whole process", bytes(peak)),
        tiers.map((name) => tier(name, metrics)));
}

export function showTotals(metrics) {
    const from = (source) => metrics[`prompt_tokens_total{source="${source}"}`];
    const [prefix, shifted, computed] = ["prefix", "shifted", "computed"].map(from);
    const shares = tokenShares(prefix, shifted, computed);
    const { requests_running: running, requests_waiting: waiting } = metrics;
    setText(byId("requests"), `${number(running)} running, ${number(waiting)} waiting`);
    fill(byId("totals"), element("div", { class: "gauge" },
        line("Tokens from the cache", percent(prefix + shifted, prefix + shifted + computed)),
        bar(shares),
        legend(shares)));
}
