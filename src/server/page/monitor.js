// Keeps the panel of the cache up to date, for as long as it can be seen.

import { readCache, readMetrics } from "./api.js";
import { byId, setText } from "./dom.js";
import { showMemory, showTotals } from "./memory.js";
import { showTree } from "./tree.js";

const [BUSY_MS, IDLE_MS] = [500, 2000];

const panel = byId("monitor");
const problem = byId("monitor-problem");
let timer = 0;
let polling = false;
let stale = false; // something has changed since the poll began
let drawn = ""; // drawing the same again would end a selection or a tooltip

const canBeSeen = () => !document.hidden && panel.clientWidth > 0;

/** Gives the time to wait before the next one, or null if only a new key can help. */
async function poll() {
    try {
        const cache = await readCache();
        const metrics = await readMetrics();
        const state = JSON.stringify([cache, metrics, panel.clientWidth]);
        if (state !== drawn) {
            showTree(cache);
            showMemory(metrics);
            showTotals(metrics);
        }
        drawn = state;
        setText(problem, "");
        return metrics.requests_running > 0 ? BUSY_MS : IDLE_MS;
    } catch (error) {
        const locked = error.status === 401;
        setText(problem, locked ? "Give an API key under Settings." : error.message);
        return locked ? null : IDLE_MS;
    }
}

/** Polls now, or as soon as the poll that is under way has ended. */
export async function refreshMonitor() {
    clearTimeout(timer);
    stale = polling;
    if (polling || !canBeSeen()) return;
    polling = true;
    const wait = await poll();
    polling = false;
    if (stale || wait) timer = setTimeout(refreshMonitor, stale ? 0 : wait);
}

export function startMonitor() {
    const toggle = byId("show-monitor"); // on a narrow screen, it takes the chat's place
    toggle.addEventListener("click", () => {
        toggle.ariaPressed = document.body.classList.toggle("monitoring");
    });
    byId("new-chat").addEventListener("click", () => {
        if (toggle.ariaPressed === "true") toggle.click();
    });
    new ResizeObserver(refreshMonitor).observe(panel);
    document.addEventListener("visibilitychange", refreshMonitor);
    addEventListener("keychange", refreshMonitor);
}
