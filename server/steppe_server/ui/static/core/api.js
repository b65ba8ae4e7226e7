// Requests to the agent's HTTP API, with the token of this tab.

const TOKEN_KEY = "steppe.token";

export class ApiError extends Error {
  /** `status` is 0 when the agent did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const storedToken = () => sessionStorage.getItem(TOKEN_KEY) ?? "";

export function storeToken(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  else sessionStorage.removeItem(TOKEN_KEY);
  dispatchEvent(new Event("steppe:token"));
}

/** A template tag: escapes each value, so that an id stays one part of a path or a query. */
export function url(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

export function withQuery(path, query) {
  return `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(query)}`;
}

export function jobUrl(job, part = "") {
  return url`/v1/job/${job.ID}` + part + url`?namespace=${job.Namespace}`;
}

export async function request(path, { method, body, signal, token = storedToken() } = {}) {
  let response;
  try {
    response = await fetch(path, {
      method,
      signal,
      body: body && JSON.stringify(body),
      headers: token ? { "X-Nomad-Token": token } : {},
      cache: "no-store", // or the browser queues a read behind a blocked one of the same address
    });
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(0, "The agent does not answer.");
  }
  if (!response.ok) throw new ApiError(response.status, await response.text());
  return response;
}

export async function read(path, options) {
  return (await request(path, options)).json();
}

export function write(path, body = {}, method = "POST") {
  return read(path, { method, body });
}
