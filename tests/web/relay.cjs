// The relay of SERVER, which follows the node at ANVIL.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { PHONE, askNode, clipboard, inspect, pressByKeyboard, visit } = require("./browser.cjs");

const SERVER = String(process.env.SERVER);
const RELAY = `${SERVER}/#relay`;

/** Has the node sign a transfer, and hands that to the relay. @param {string} from @param {number} nonce @param {string} deadline @returns {Promise<string>} */
async function handOver(from, nonce, deadline) {
  const raw = await askNode("eth_signTransaction", {
    from,
    to: `0x${"1".repeat(40)}`,
    nonce: `0x${nonce.toString(16)}`,
    gas: "0x5208",
    maxFeePerGas: "0x174876e800",
    maxPriorityFeePerGas: "0x3b9aca00",
  });
  const body = JSON.stringify({ raw, deadline });
  const answer = await (await fetch(`${SERVER}/v1/transactions`, { method: "POST", body })).json();
  assert.ok(answer.hash, answer.error);
  return answer.hash;
}

test("by keyboard on a phone, transactions are followed, found and cancelled", () =>
  visit(SERVER, PHONE, async (page) => {
    const [, sender, other] = await askNode("eth_accounts");
    const rows = page.locator("#transactions li");
    await pressByKeyboard(page, "nav a[href='#relay']");
    await page.getByText("No transactions yet").waitFor();
    await pressByKeyboard(page, "#rpc-url button");
    assert.equal(await clipboard(page), `${SERVER}/rpc?deadline=10m&patience=medium`);

    const urgent = await handOver(sender, 0, "1s");
    await rows.getByText("Included", { exact: true }).waitFor();
    const receipt = await askNode("eth_getTransactionReceipt", urgent);
    const paid = Number(((receipt.gasUsed * receipt.effectiveGasPrice) / 1e18).toPrecision(4));
    assert.ok((await rows.innerText()).includes(`paid ${paid} ETH`));
    assert.ok((await page.locator("#ledger").innerText()).includes(`Paid\n${paid} ETH`));

    // Its nonce leaves a gap, so it stays held.
    const held = await handOver(other, 1, "1h");
    await rows.getByText("Held", { exact: true }).waitFor();
    await inspect(page, "relay-phone");
    for (const [text, hash] of [
      [sender, urgent],
      [held, held],
    ]) {
      await page.getByLabel("Sender or hash").fill(text);
      await page.keyboard.press("Enter");
      await page.locator("#transactions li:only-child", { hasText: hash }).waitFor();
    }

    const state = async () =>
      (await (await fetch(`${SERVER}/v1/transactions/${held}`)).json()).state;
    page.once("dialog", (question) => question.dismiss());
    await pressByKeyboard(page, "#transactions button");
    assert.equal(await state(), "held");
    page.once("dialog", (question) => question.accept());
    await pressByKeyboard(page, "#transactions button");
    await page.locator("#cancelled:focus", { hasText: "is cancelled" }).waitFor();
    await rows.getByText("Cancelled", { exact: true }).waitFor();
    assert.equal(await state(), "cancelled");

    await page.getByLabel("Sender or hash").fill("");
    await page.getByLabel("State").selectOption("Failed");
    await page.reload();
    await page.getByText("No transaction matches").waitFor();
    await page.goBack();
    await rows.nth(1).waitFor();
  }));

test("a loss, a stranded transaction and a refused cancellation are shown plainly", () =>
  visit(RELAY, {}, async (page) => {
    const { transactions, totals } = await (await fetch(`${SERVER}/v1/transactions`)).json();
    const [loss, reason] = ["2500000000000000", "the base fee is above its <b>cap</b>"];
    Object.assign(transactions[0], { state: "held", stranded: true, reason });
    Object.assign(transactions[1], { saved_wei: `-${loss}`, late: true });
    Object.assign(totals, { saved_wei: `-${loss}`, lost_wei: loss, paid_more: 1, stranded: 1 });
    Object.assign(totals, { paid_wei: "12500000000000000", gained_wei: "0" });
    await page.route(/v1\/transactions$/, (route) =>
      route.fulfill({ json: { transactions, totals, next: null } }),
    );
    await page.locator("#transactions .bad", { hasText: "Lost 0.0025 ETH" }).waitFor();
    await page.getByText("The base fee is above its <b>cap</b>").waitFor();
    assert.match(
      await page.locator("#ledger").innerText(),
      /1 transaction stranded[^]*Net saving\s+−0.0025 ETH\s+Of the fees\s+−25.0%/,
    );
    await page.route(/v1\/transactions\/0x/, (route) =>
      route.fulfill({ status: 409, json: { error: "it has been sent" } }),
    );
    page.once("dialog", (question) => question.accept());
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByText(/was not cancelled\s*It has been sent/).waitFor();
    await inspect(page, "relay");
  }));
