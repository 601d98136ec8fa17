// Calls the gateway, and asks for its token when it wants one.

import { byId, fill, notice } from "./dom.js";
import { sentence } from "./format.js";
import { recall, remember } from "./storage.js";

/** @typedef {Record<string, string | number | undefined>} Query */
/** @typedef {{query?: Query, body?: string, method?: string, timeoutMs?: number}} Options A body makes it a POST. */

const TIMEOUT_MS = 8_000;

const login = byId("login", HTMLFormElement);
const field = byId("token", HTMLInputElement);
const refusal = byId("login-error", HTMLElement);
login.addEventListener("submit", (event) => {
  event.preventDefault();
  remember("bearer", field.value.trim());
  fill(refusal);
  field.value = "";
});

export class ApiError extends Error {
  /** @param {number} status 0 when there was no answer. @param {string} message */
  constructor(status, message) {
    super(sentence(message));
    this.status = status;
  }
}

function noAnswer() {
  return Promise.reject(new ApiError(0, "the server does not answer"));
}

/** The form is no dialog, so that a running clock stays in view. @param {boolean} refused */
function askForToken(refused) {
  fill(refusal, refused && notice("bad", "That token was refused", "Check it, and try again."));
  field.ariaInvalid = String(refused);
  if (login.hidden) {
    login.hidden = false;
    field.focus();
  }
  return new Promise((resolve) => login.addEventListener("submit", resolve, { once: true }));
}

/**
 * Gives a successful answer, or throws. Paths are relative, so the page works under any prefix that
 * a proxy gives it.
 * @param {string} path @param {Options} [options]
 */
async function request(path, { query = {}, body, method, timeoutMs = TIMEOUT_MS } = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  for (;;) {
    const token = recall("bearer");
    const response = await fetch(url, {
      method: method ?? (body === undefined ? "GET" : "POST"),
      headers: token ? { authorization: `Bearer ${token}` } : {},
      body,
      signal: AbortSignal.timeout(timeoutMs),
    }).catch(noAnswer);
    const { ok, status } = response;
    if (status === 401) {
      if (token === recall("bearer")) await askForToken(token !== null);
      continue;
    }
    // The rate limit is checked before the token, and probes need none.
    if (status !== 429 && path.startsWith("v1/")) login.hidden = true;
    if (ok) return response;
    const problem = await response.json().catch(() => undefined);
    throw new ApiError(status, problem?.error ?? `the server answered HTTP ${status}`);
  }
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} The answer's JSON. */
export const call = async (path, options) => (await request(path, options)).json().catch(noAnswer);
