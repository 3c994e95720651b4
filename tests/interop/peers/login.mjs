// Logs in with the official TypeScript SDK, calls a tool, outlives its token and calls it again.
// Usage: login.mjs (1|2) URL BROWSER...
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";

const [major, url, browser, ...browserArguments] = process.argv.slice(2);
const modules =
  major === "1"
    ? ["index.js", "streamableHttp.js"].map((path) => `@modelcontextprotocol/sdk/client/${path}`)
    : ["@modelcontextprotocol/client"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const redirectUrl = "http://127.0.0.1:1/callback";
const saved = {};
const callbacks = [];
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: `typescript-${major}`,
    application_type: "native",
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
  },
  state: () => randomUUID(),
  redirectToAuthorization(location) {
    const query = execFileSync(browser, [...browserArguments, redirectUrl, location.href], { encoding: "utf8" });
    callbacks.push(new URLSearchParams(query.trim()));
  },
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}

const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () =>
  new sdk.Client({ name: `typescript-${major}`, version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });

const refused = newTransport();
await newClient()
  .connect(refused)
  .catch((error) => {
    if (callbacks.length === 0) throw error;
  });
await refused.finishAuth(major === "1" ? callbacks[0].get("code") : callbacks[0]);

const client = newClient();
await client.connect(newTransport());
await client.listTools();
const call = async (name, args) => (await client.callTool({ name, arguments: args })).content[0].text;
const before = await call("echo", { message: "before" });
await call("expire", {});
const after = await call("echo", { message: "after" });
await client.close();
console.log(JSON.stringify({ echoes: [before, after], logins: callbacks.length }));
