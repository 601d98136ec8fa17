// Pays each address one gwei through the relay. They are all handed over first, and wait together.
//
//   npm install && npm run build
//   RELAY=… PRIVATE_KEY=0x… node dist/viem.js ADDRESS…
import { type Hash, createWalletClient, getAddress, http, isHex, parseGwei, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const { RELAY: relay, PRIVATE_KEY: key } = process.env;
if (!relay || !isHex(key)) throw new Error("set RELAY and PRIVATE_KEY");

const wallet = createWalletClient({ account: privateKeyToAccount(key), transport: http(relay) }).extend(publicActions);
const hashes: Hash[] = [];
for (const to of process.argv.slice(2)) {
  hashes.push(await wallet.sendTransaction({ to: getAddress(to), value: parseGwei("1"), chain: null }));
}
for (const hash of hashes) {
  // viem gives up after three minutes unless it is told the deadline, with some to spare.
  const receipt = await wallet.waitForTransactionReceipt({ hash, timeout: 900_000 });
  console.log(receipt.transactionHash, receipt.status);
}
