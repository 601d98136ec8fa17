// The relay's transactions, beside its ledger.

import { ApiError, call } from "./api.js";
import { badge, byId, el, failure, fill, notice } from "./dom.js";
import { dateAndTime, duration, eth, sentence, short, toneOf, whole, words } from "./format.js";
import { showLedger } from "./ledger.js";
import { firstPage, pageLinks } from "./paging.js";
import { poll } from "./poll.js";
import { copyButton } from "./takeaway.js";
import { go } from "./url.js";

const PAUSE_MS = 2000;
const HASH = /^0x[0-9a-f]{64}$/;
const RPC_URL = new URL("rpc?deadline=10m&patience=medium", document.baseURI).href;

/** @type {Record<Schemas["TransactionState"], Tone>} */
const TONES = {
  held: "warn",
  sent: "warn",
  included: "good",
  replaced: "",
  cancelled: "",
  failed: "bad",
};

const list = byId("transactions", HTMLElement);
const note = byId("relay-note", HTMLElement);
const cancelled = byId("cancelled", HTMLElement);
const ledger = byId("ledger", HTMLElement);
const state = byId("relay-state", HTMLSelectElement);
const search = byId("relay-find", HTMLInputElement);
let hurry = () => {};

byId("rpc-url", HTMLElement).append(
  el("code", "", RPC_URL),
  copyButton("the relay's URL", () => RPC_URL),
);
const filter = () =>
  go({ filters: { state: state.value, find: search.value.trim().toLowerCase(), cursor: "" } });
state.addEventListener("change", () => search.reportValidity() && filter());
search.addEventListener("input", () => search.value === "" && filter());
byId("relay-search", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  filter();
});
list.addEventListener("click", ({ target }) => {
  const { hash } = (target instanceof Element && target.closest("button")?.dataset) || {};
  if (hash) cancel(hash);
});

/** @param {string} hash */
async function cancel(hash) {
  if (!confirm(`Cancel ${short(hash)}? Its sender's later nonces cannot be included without it.`))
    return;
  try {
    await call(`v1/transactions/${hash}`, { method: "DELETE" });
    fill(cancelled, notice("good", `${short(hash)} is cancelled`));
  } catch (error) {
    const unknown = error instanceof ApiError && error.status === 0;
    fill(
      cancelled,
      failure(`${short(hash)} ${unknown ? "may not be" : "was not"} cancelled`, error),
    );
  }
  // The button goes with the next update.
  cancelled.focus();
  hurry();
}

/** @param {string} wei */
function saving(wei) {
  const verb = wei.startsWith("-") ? "Lost" : "Saved";
  return badge(toneOf(Number(wei)), `${verb} ${eth(wei.replace("-", ""))}`);
}

/** @param {Schemas["TransactionStatus"]} transaction */
function row(transaction) {
  const { hash, from, nonce, state, block, paid_wei: paid, saved_wei: saved } = transaction;
  const isOnItsWay = state === "held" || state === "sent";
  const facts = [
    `From ${short(from)}`,
    `nonce ${nonce}`,
    `waited ${duration(transaction.waited_s)}`,
    isOnItsWay && `deadline ${dateAndTime(transaction.deadline_ms)}`,
    typeof block === "number" && `block ${whole(block)}`,
    paid && `paid ${eth(paid)}`,
    !isOnItsWay && !transaction.final && "not final yet",
    transaction.replaced_by && `replaced by ${short(transaction.replaced_by)}`,
  ];
  return el(
    "li",
    { "data-key": hash },
    el(
      "p",
      "badges",
      badge(TONES[state], words(state)),
      transaction.stranded && badge("bad", "Stranded"),
      transaction.late && badge("bad", "Late"),
      transaction.reverted && badge("bad", "Reverted"),
      saved && saving(saved),
      state === "held" &&
        el(
          "button",
          { type: "button", class: "small", "data-hash": hash },
          "Cancel",
          el("span", "unseen", ` ${short(hash)}`),
        ),
    ),
    el("code", "", hash),
    el("p", "", sentence(transaction.reason)),
    el("p", "hint", facts.filter(Boolean).join(" · ")),
  );
}

/** Not being known is an answer. @param {string} hash @returns {Promise<Schemas["TransactionStatus"][]>} */
const lookUp = (hash) =>
  call(`v1/transactions/${hash}`).then(
    (found) => [found],
    (error) => (error instanceof ApiError && error.status === 404 ? [] : Promise.reject(error)),
  );

/** @param {Place["filters"]} filters @param {AbortSignal} signal */
async function refresh({ state, find = "", cursor }, signal) {
  const isHash = HASH.test(find);
  /** @type {Schemas["TransactionPage"]} */
  const page = await firstPage(
    "transactions",
    isHash ? { limit: 1 } : { state, from: find, cursor },
  );
  const transactions = isHash ? await lookUp(find) : page.transactions;
  if (signal.aborted) return;
  const empty =
    state || find
      ? notice("empty", "No transaction matches")
      : notice("empty", "No transactions yet", "Send one through the relay's URL.");
  fill(note, transactions.length === 0 && empty);
  fill(ledger, ...showLedger(page.totals));
  fill(list, ...transactions.map(row));
  fill(byId("relay-pages", HTMLElement), ...(isHash ? [] : pageLinks(cursor, page.next)));
}

/** @type {View} */
export function showRelay({ filters }, signal) {
  [state.value, search.value] = [filters.state ?? "", filters.find ?? ""];
  fill(cancelled);
  if (!ledger.hasChildNodes()) fill(note, notice("loading", "Loading"));
  hurry = poll(signal, PAUSE_MS, async () => {
    const error = await refresh(filters, signal).catch((error) => error);
    if (signal.aborted) return;
    const isOff = error instanceof ApiError && error.status === 404;
    byId("relay-off", HTMLElement).hidden = !isOff;
    byId("relay-on", HTMLElement).hidden = isOff;
    if (error) fill(note, failure("This may be out of date", error));
  });
}
