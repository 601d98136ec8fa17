// Sends ether once gaswise says to, with the fees that it advises.
//
//   npm install && npm run build
//   GASWISE_SERVER=… RPC_URL=… PRIVATE_KEY=0x… node dist/send.js TO ETHER DEADLINE_SECONDS
import { setTimeout as sleep } from "node:timers/promises";
import { createWalletClient, getAddress, http, isHex, parseEther, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";

interface Advice {
  action: "submit" | "wait";
  max_fee_per_gas_wei: string;
  max_priority_fee_per_gas_wei: string;
  wait_at_most_s: number;
}

/** The advice to submit, or nothing if gaswise stays silent for as long as it is safe to wait. */
async function adviceToSubmit(server: string, chainId: number, deadlineS: number): Promise<Advice | undefined> {
  const started = Date.now();
  let giveUpAt = started;
  for (;;) {
    const query = `chain_id=${chainId}&deadline=${deadlineS}s&waited=${Date.now() - started}ms`;
    const response = await fetch(`${server}/v1/advice?${query}`, { signal: AbortSignal.timeout(2000) }).catch(
      () => undefined,
    );
    if (response && response.status >= 400 && response.status < 429) throw new Error(await response.text());
    const advice = response?.ok ? ((await response.json().catch(() => undefined)) as Advice | undefined) : undefined;
    if (advice?.action === "submit") return advice;
    if (advice) giveUpAt = Date.now() + advice.wait_at_most_s * 1000;
    else if (Date.now() >= giveUpAt) return undefined;
    await sleep(500);
  }
}

const { GASWISE_SERVER: server, RPC_URL: rpcUrl, PRIVATE_KEY: key } = process.env;
const [to, ether, deadline] = process.argv.slice(2);
if (!server || !rpcUrl || !isHex(key) || !to || !ether || !deadline) {
  throw new Error("usage: GASWISE_SERVER=… RPC_URL=… PRIVATE_KEY=0x… send TO ETHER DEADLINE_SECONDS");
}

const transfer = { to: getAddress(to), value: parseEther(ether), chain: null };
const wallet = createWalletClient({ account: privateKeyToAccount(key), transport: http(rpcUrl) }).extend(publicActions);
const advice = await adviceToSubmit(server, await wallet.getChainId(), Number(deadline));
const fees = advice
  ? {
      maxFeePerGas: BigInt(advice.max_fee_per_gas_wei),
      maxPriorityFeePerGas: BigInt(advice.max_priority_fee_per_gas_wei),
    }
  : await wallet.estimateFeesPerGas();
console.log(await wallet.sendTransaction({ ...transfer, ...fees }));
