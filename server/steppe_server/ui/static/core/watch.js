// Keeps one answer of the API current.
//
// A browser has six connections to a host, for all its tabs together. So a page blocks on four
// queries at most, only the focused window blocks at all, and a hidden one asks nothing.

import { request, withQuery } from "./api.js";

const MIN_REST_MS = 200;
const UNFOCUSED_REST_MS = 2000;
const RETRY_MS = 2000;
// A long list rests in proportion, so that an open tab takes a small share of a busy server.
const BYTES_PER_RESTED_MS = 1500;

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function rest(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });
}

/** Runs `work` over and over while the page shows. Its signal aborts at each of `events`. */
export async function whileVisible(closed, events, work) {
  let round;
  const interrupt = () => round.abort();
  for (const name of ["visibilitychange", ...events]) {
    addEventListener(name, interrupt, { signal: closed });
  }
  closed.addEventListener("abort", interrupt);
  while (!closed.aborted) {
    round = new AbortController();
    await (document.hidden ? rest(60_000, round.signal) : work(round.signal));
  }
}

/** A source is `{path, restMs}`, which blocks, or `{path, everyMs}` for a route that cannot. */
export function watch({ path, everyMs, restMs = MIN_REST_MS }, closed, onValue, onError) {
  let index = null;
  let size = 0;

  async function ask(signal) {
    const blocks = index && !everyMs && document.hasFocus();
    const response = await request(blocks ? withQuery(path, { index }) : path, { signal });
    const latest = response.headers.get("X-Nomad-Index");
    if (!everyMs && latest && latest === index) {
      await response.body.cancel();
    } else {
      const text = await response.text();
      [index, size] = [latest, text.length];
      onValue(JSON.parse(text));
    }
    const least = everyMs ?? (document.hasFocus() ? restMs : UNFOCUSED_REST_MS);
    return Math.max(least, size / BYTES_PER_RESTED_MS);
  }

  return whileVisible(closed, ["blur", "steppe:written"], async (signal) => {
    let pauseMs = RETRY_MS;
    try {
      pauseMs = await ask(signal);
    } catch (error) {
      if (signal.aborted) return;
      index = null;
      onError(error);
    }
    await rest(pauseMs, signal);
  });
}
