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

/** A source is `{path}`, which blocks, or `{path, everyMs}` for a route that cannot. */
export function watch({ path, everyMs }, closed, onValue, onError) {
  let index = null;

  async function ask(signal) {
    const blocks = index && !everyMs && document.hasFocus();
    const response = await request(blocks ? withQuery(path, { index }) : path, { signal });
    const latest = response.headers.get("X-Nomad-Index");
    const restMs = everyMs ?? (document.hasFocus() ? MIN_REST_MS : UNFOCUSED_REST_MS);
    if (!everyMs && latest && latest === index) {
      await response.body.cancel();
      return restMs;
    }
    const text = await response.text();
    index = latest;
    onValue(JSON.parse(text));
    return Math.max(restMs, text.length / BYTES_PER_RESTED_MS);
  }

  return whileVisible(closed, ["blur", "steppe:written"], async (signal) => {
    let restMs = RETRY_MS;
    try {
      restMs = await ask(signal);
    } catch (error) {
      if (signal.aborted) return;
      index = null;
      onError(error);
    }
    await rest(restMs, signal);
  });
}
