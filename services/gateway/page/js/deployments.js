// The feed of new contracts, and the report of the one that is chosen.

import { call } from "./api.js";
import { badge, byId, el, failure, fill, notice } from "./dom.js";
import { whole } from "./format.js";
import { poll } from "./poll.js";
import { followReport } from "./report.js";

const PAUSE_MS = 2000;
const PAGE = 50;
const MAX_LIMIT = 1000;

/** @type {Record<Schemas["AuditState"], [Tone, string]>} */
const STATES = {
  done: ["good", "Audited"],
  queued: ["warn", "Queued"],
  failed: ["bad", "Failed"],
  "no-source": ["", "No source"],
  retracted: ["", "Retracted"],
};

const feed = byId("feed", HTMLElement);
const filter = byId("feed-state", HTMLSelectElement);
const more = byId("feed-more", HTMLButtonElement);
const chain = byId("chain", HTMLSelectElement);
const list = el("ul", "");
let limit = PAGE;

/** @param {Schemas["ContractStatus"]} contract */
function row({ chain_id, address, name, state, block, digest }) {
  const href = `#contracts/${chain_id}/${address}`;
  const link = el(
    "a",
    { href, "aria-current": href === location.hash ? "true" : "" },
    el("strong", "", name ?? "Unnamed contract"),
    badge(...STATES[state]),
    el("span", "hint", `${address.slice(0, 6)}…${address.slice(-4)} · block\u00a0${whole(block)}`),
    el(
      "span",
      "hint",
      digest && (digest.saving ? `saves ${whole(digest.saving)} gas` : "no measured saving"),
    ),
  );
  return el("li", "", link);
}

async function refresh() {
  /** @type {Schemas["ContractPage"]} */
  const { contracts, next } = await call("v1/contracts", {
    query: { chain_id: chain.value, state: filter.value, limit },
  });
  more.hidden = !next || limit >= MAX_LIMIT;
  if (contracts.length === 0) {
    const why = filter.value
      ? "None is in this state."
      : "They appear here as the listener finds them on the chain.";
    return fill(feed, notice("empty", "No contracts yet", why));
  }
  // A new contract moves every row down, and the keyboard's place must move with it.
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  fill(list, ...contracts.map(row));
  if (!list.isConnected) feed.replaceChildren(list);
  [...list.querySelectorAll("a")]
    .find((link) => link.hash === focused)
    ?.focus({ preventScroll: true });
}

/** @param {Schemas["ContractStatus"]} contract */
function heading({ name, address, block, implementation }) {
  return el(
    "div",
    "",
    el("h2", "", name ?? "Unnamed contract"),
    el("p", "hint", el("code", "", address), ` · block ${whole(block)}`),
    implementation && el("p", "hint", "A proxy. The audit is of ", el("code", "", implementation)),
  );
}

/** @type {View} */
export function showDeployments(path, signal) {
  if (!feed.hasChildNodes()) fill(feed, notice("loading", "Loading"));
  const hurry = poll(signal, PAUSE_MS, () =>
    refresh().catch((error) => fill(feed, failure("The feed cannot be shown", error))),
  );
  for (const control of [filter, chain]) control.addEventListener("change", hurry, { signal });
  more.addEventListener(
    "click",
    () => {
      limit += PAGE;
      hurry();
    },
    { signal },
  );

  const card = byId("contract", HTMLElement);
  if (path.length !== 2)
    return fill(
      card,
      notice("empty", "Choose a contract", "Its findings, diffs and gas appear here."),
    );
  followReport(card, `v1/contracts/${path.join("/")}`, signal, heading);
  card.focus();
}
