// The fee-timing view: keeps asking the user's question, and hands the answers to its cards.

import { showAdvice } from "./advice.js";
import { ApiError, call } from "./api.js";
import { showFees } from "./chart.js";
import { byId, el, failure, fill, notice } from "./dom.js";
import { duration, whole } from "./format.js";
import { poll } from "./poll.js";
import { showScores } from "./scoreboard.js";

const PAUSE_MS = 1000;

const chain = byId("chain", HTMLSelectElement);
const deadline = byId("deadline", HTMLSelectElement);
const patience = byId("patience", HTMLSelectElement);
const clock = byId("clock", HTMLButtonElement);

/** When the user began to wait. @type {number | undefined} */
let startedMs;
/** @type {Schemas["AdviceEvent"] | undefined} */
let event;

export function followAdvice() {
  withoutAdvice("Connecting", "", notice("loading", "Asking for advice"));
  const hurry = poll(new AbortController().signal, PAUSE_MS, () => refresh().catch(showTrouble));
  for (const control of [chain, deadline, patience]) control.addEventListener("change", hurry);
  clock.addEventListener("click", () => {
    startedMs = startedMs === undefined ? Date.now() : undefined;
    hurry();
  });
}

async function refresh() {
  const waited =
    startedMs === undefined ? 0 : Math.max(0, Math.round((Date.now() - startedMs) / 1000));
  showClock(Number(deadline.value) - waited);
  if (!event) await fetchEvent();
  const query = {
    chain_id: chain.value,
    deadline: `${deadline.value}s`,
    waited: `${waited}s`,
    patience: patience.value,
  };
  /** @type {Schemas["Advice"]} */
  const advice = await call("v1/advice", { query });
  if (event?.block !== advice.block || event.base_fee_wei !== advice.base_fee_wei)
    await fetchEvent();
  const state = advice.stale ? "Stale" : event?.source === "replay" ? "Replay" : "Live";
  showLink(
    `${state} · chain ${advice.chain_id} · block ${whole(advice.block)}`,
    advice.stale ? "warn" : "good",
  );
  showAdvice(advice);
  if (!event) return;
  showFees(event);
  showScores(event.scores.filter((score) => score.patience === patience.value));
}

async function fetchEvent() {
  /** @type {Schemas["AdviceEvent"][]} */
  const events = await call("v1/advice/events");
  event = events.find((one) => String(one.chain_id) === chain.value) ?? events[0];
  fill(
    chain,
    ...events.map((one) => el("option", { value: String(one.chain_id) }, `Chain ${one.chain_id}`)),
  );
  chain.value = String(event?.chain_id);
  chain.hidden = events.length < 2;
}

/** @param {number} left In seconds. */
function showClock(left) {
  fill(clock, startedMs === undefined ? "Start the clock" : "Reset");
  const running = left > 0 ? `${duration(left)} until your deadline.` : "Your deadline has passed.";
  fill(
    byId("clock-note", HTMLElement),
    startedMs === undefined ? "Counts down your deadline while you wait." : running,
  );
}

/** @param {unknown} error */
function showTrouble(error) {
  if (error instanceof ApiError && error.status === 503) {
    withoutAdvice(
      "No advice yet",
      "warn",
      notice("empty", "Waiting for blocks", `${error.message}.`),
    );
  } else {
    withoutAdvice("Offline", "bad", failure("No advice; trying again", error));
  }
}

/** Old advice is taken down, since someone might act on it. @param {string} link @param {Tone} tone @param {Node} verdict */
function withoutAdvice(link, tone, verdict) {
  event = undefined;
  showLink(link, tone);
  showAdvice(verdict);
  showFees(undefined);
  showScores([]);
}

/** @param {string} text @param {Tone} tone */
function showLink(text, tone) {
  const link = byId("link", HTMLElement);
  link.className = `badge ${tone}`;
  fill(link, text);
}
