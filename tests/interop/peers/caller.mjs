// Opens a server with the official TypeScript SDK, lists its tools and calls one. It swallows every error, as a host does.
// With "negative", it goes on to provoke refusals, as a test suite does. With "progress", it asks for that.
// Usage: caller.mjs (1|2) SECONDS (plain|negative|progress) http URL, or the same with stdio COMMAND...
const [major, seconds, mode, kind, ...target] = process.argv.slice(2);
const modules =
  major === "1"
    ? ["index", "streamableHttp", "stdio"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`)
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));
const ignore = () => {};
const options = { timeout: Number(seconds) * 1000, ...(mode === "progress" && { onprogress: ignore }) };

const transport =
  kind === "http"
    ? new sdk.StreamableHTTPClientTransport(new URL(target[0]))
    : new sdk.StdioClientTransport({ command: target[0], args: target.slice(1), stderr: "ignore" });
const client = new sdk.Client({ name: "caller", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });
const call = (name) => client.callTool({ name, arguments: {} }, ...(major === "1" ? [undefined, options] : [options]));

async function provoke() {
  await call("locked");
  await call("absent").catch(ignore);
  if (kind !== "http") return;
  const usual = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  const list = JSON.stringify({ jsonrpc: "2.0", id: 99, method: "tools/list" });
  const post = async (url, headers, body = list) =>
    (await fetch(url, { method: "POST", headers: { ...usual, ...headers }, body })).text();
  const session = { "mcp-session-id": transport.sessionId, "mcp-protocol-version": "2025-11-25" };
  await post(target[0], {});
  await post(target[0], { "mcp-session-id": "made-up" });
  await post(target[0], { ...session, origin: "https://evil.example" });
  await post(target[0], session, "{");
  await post(new URL("/absent", target[0]), {});
  await transport.terminateSession();
  await post(target[0], session);
}

try {
  // A host gives up on the opening whichever revision is being tried.
  const late = new Promise((_, reject) => setTimeout(reject, options.timeout).unref());
  await Promise.race([client.connect(transport, options), late]);
  await client.listTools(undefined, options);
  // A crash on HTTP shows to this client only when its timeout is up.
  const lost = new Promise((resolve) => (client.onerror = resolve));
  await Promise.race([call("search"), lost]);
  if (mode === "negative") await provoke();
} catch {
  // The gate has to notice by itself.
}
await transport.close();
process.exit(0);
