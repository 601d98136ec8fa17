// The box to paste a contract into.

import { call } from "./api.js";
import { byId, el, failure, fill, notice } from "./dom.js";
import { followReport } from "./report.js";

const EXAMPLE = `// SPDX-License-Identifier: MIT
pragma solidity ^0.8.20;

contract Payroll {
    address public owner = msg.sender;
    uint256 public bonus = 100;
    uint256 public total;
    mapping(address => uint256) public owed;

    function credit(address[] memory staff) external {
        require(msg.sender == owner, "not the owner");
        for (uint256 i = 0; i < staff.length; i++) {
            owed[staff[i]] += bonus;
            total += bonus;
        }
    }
}
`;

const form = byId("paste", HTMLFormElement);
const source = byId("source", HTMLTextAreaElement);
const card = byId("audit-report", HTMLElement);
let following = new AbortController();

byId("example", HTMLButtonElement).addEventListener("click", () => {
  source.value = EXAMPLE;
});
source.addEventListener("keydown", (press) => {
  if (press.key === "Enter" && (press.ctrlKey || press.metaKey)) form.requestSubmit();
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const signal = startAnew();
  fill(card, notice("loading", "Sending"));
  card.focus();
  try {
    /** @type {Schemas["AuditStatus"]} */
    const { id } = await call("v1/audits", { body: source.value, timeoutMs: 120_000 });
    if (signal.aborted) return;
    history.pushState(null, "", `#audit/${id}`);
    follow(id, signal);
  } catch (error) {
    if (!signal.aborted) fill(card, failure("The source was not taken", error));
  }
});

function startAnew() {
  following.abort();
  following = new AbortController();
  return following.signal;
}

/** @param {string} id @param {AbortSignal} signal */
function follow(id, signal) {
  followReport(card, `v1/audits/${id}`, signal, ({ report }) => {
    const names = report?.contracts.map((contract) => contract.name);
    return names && el("h2", "", names.join(", ") || "Report");
  });
}

/** @type {View} */
export function showAudit([id], signal) {
  signal.addEventListener("abort", startAnew);
  if (id) follow(id, startAnew());
  else fill(card, notice("empty", "No report yet", "Paste a contract, or start from the example."));
}
