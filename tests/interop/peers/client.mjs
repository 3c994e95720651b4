// Tours a server with the official TypeScript SDK, and prints what it saw as JSON.
// Usage: client.mjs (1|2) (http|sse) URL, or client.mjs (1|2) stdio COMMAND...
const [major, kind, ...target] = process.argv.slice(2);
const modules =
  major === "1"
    ? ["client/index.js", "client/streamableHttp.js", "client/sse.js", "client/stdio.js", "types.js"].map(
        (path) => `@modelcontextprotocol/sdk/${path}`,
      )
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const transports = {
  http: () => new sdk.StreamableHTTPClientTransport(new URL(target[0])),
  sse: () => new sdk.SSEClientTransport(new URL(target[0])),
  stdio: () => new sdk.StdioClientTransport({ command: target[0], args: target.slice(1), stderr: "ignore" }),
};
const client = new sdk.Client(
  { name: `typescript-${major}`, version: "1.0.0" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: kind === "sse" ? "legacy" : "auto" } },
);
client.setRequestHandler(major === "1" ? sdk.ElicitRequestSchema : "elicitation/create", () => ({
  action: "accept",
  content: { name: "Zoë" },
}));
const call = (name, args, options) =>
  major === "1"
    ? client.callTool({ name, arguments: args }, undefined, options)
    : client.callTool({ name, arguments: args }, options);

const transport = transports[kind]();
await client.connect(transport);
const { tools } = await client.listTools();
const { resources } = await client.listResources();
const { prompts } = await client.listPrompts();
const progress = [];
await call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, { onprogress: (update) => progress.push(update) });
const seen = {
  lists: [tools.some((tool) => tool.name === "echo"), resources.length, prompts.length],
  echo: (await call("echo", { message: "héllo 世界" })).content[0].text,
  large: (await call("echo", { message: "x".repeat(300_000) })).content[0].text.length,
  structured: (await call("get-structured-content", { location: "Chicago" })).structuredContent,
  elicited: JSON.stringify((await call("trigger-elicitation-request", {})).content).includes("Zoë"),
  progressed: progress.length > 0,
  resource: (await client.readResource({ uri: resources[0].uri })).contents[0].uri,
  prompt: (await client.getPrompt({ name: "simple-prompt" })).messages[0].role,
};
if (transport.sessionId && kind === "http") await transport.terminateSession();
await client.close();
console.log(JSON.stringify(seen));
