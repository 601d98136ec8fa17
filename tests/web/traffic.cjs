// A contract that was audited on its own transactions: USED, at SERVER, which follows the node at ANVIL.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { PHONE, askNode, inspect, pressByKeyboard, visit } = require("./browser.cjs");

const [SERVER, USED] = [String(process.env.SERVER), String(process.env.USED)];
const DEPOSIT = "0xd0e30db0";

const status = async () => (await fetch(`${SERVER}/v1/contracts/31337/${USED}`)).json();
/** @param {number} number */
const whole = (number) => number.toLocaleString("en");

/** @type {[string, import("playwright-core").BrowserContextOptions][]} */
const SCREENS = [
  ["wide", {}],
  ["phone", PHONE],
];
for (const [screen, options] of SCREENS) {
  test(`on a ${screen} screen, the used contract ranks first and shows the gas of each line`, () =>
    visit(`${SERVER}/#contracts`, options, async (page) => {
      const { saving, usage, report } = await status();
      const [first, card] = [page.locator("#feed a").first(), page.locator("#contract")];
      assert.doesNotMatch(await first.innerText(), /gas a day/);
      await page.getByLabel("Order").press("ArrowDown");
      await first.getByText(`${whole(saving.gas_per_day)} gas a day`).waitFor();
      await pressByKeyboard(page, "#feed li:first-child a");
      await card.getByText(/gas \(0\.0+[1-9]\d* ETH\) a day on real traffic/).waitFor();
      await pressByKeyboard(page, "summary:has-text('Where the gas goes')");

      const rows = card.locator(".listing tbody tr");
      await rows.first().waitFor();
      const shown = (await rows.allInnerTexts()).map((row) => row.replace(/\s+/g, " "));
      /** @type {{line: number | null, text: string, gas: number}[]} */
      const lines = report.profile.lines;
      const placed = lines
        .filter(({ line }) => line)
        .sort((a, b) => Number(a.line) - Number(b.line));
      assert.equal(shown.length, placed.length);
      placed.forEach(({ line, text, gas }, at) => {
        assert.ok(shown[at].startsWith(`${line} ${text}`), shown[at]);
        assert.ok(shown[at].includes(` ${whole(gas)} `), shown[at]);
      });
      assert.match(await rows.filter({ has: page.locator(".warn") }).innerText(), /total \+= msg/);
      await inspect(page, `profile-${screen}`);

      const [from] = await askNode("eth_accounts");
      await askNode("eth_sendTransaction", { from, to: USED, data: DEPOSIT });
      await card.getByText(`In the last day: ${usage.transactions + 1} transactions`).waitFor();
      assert.ok(await rows.first().isVisible(), "new traffic closed the profile");
      assert.match(await page.locator(":focus").innerText(), /Where the gas goes/);
    }));
}
