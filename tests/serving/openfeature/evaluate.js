// Prints what OpenFeature's own provider makes of a flag, of a missing one, and of no user.
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

const [baseUrl, token, flag] = process.argv.slice(2);
const headers = [["Authorization", `Bearer ${token}`]];
await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl, headers }));
const client = OpenFeature.getClient();
const context = { targetingKey: "u1", device: "phone" };
const answers = [
  await client.getObjectDetails(flag, {}, context),
  await client.getStringDetails("missing", "default", context),
  await client.getObjectDetails(flag, {}, {}),
];
console.log(JSON.stringify(answers));
