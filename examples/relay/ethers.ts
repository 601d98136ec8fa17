// Pays each address one gwei through the relay, one after the other.
//
//   npm install && npm run build
//   RELAY=… PRIVATE_KEY=0x… node dist/ethers.js ADDRESS…
import { JsonRpcProvider, Wallet, parseUnits } from "ethers";

const { RELAY: relay, PRIVATE_KEY: key } = process.env;
if (!relay || !key) throw new Error("set RELAY and PRIVATE_KEY");

const wallet = new Wallet(key, new JsonRpcProvider(relay));
for (const to of process.argv.slice(2)) {
  const sent = await wallet.sendTransaction({ to, value: parseUnits("1", "gwei") });
  // With no timeout, ethers would wait for good on a transaction that has failed.
  const receipt = await sent.wait(1, 900_000);
  console.log(receipt?.hash, receipt?.status);
}
