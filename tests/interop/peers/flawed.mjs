// A server on the official TypeScript SDK that fails as its first argument says: crash, silent, variable or none.
// Usage: flawed.mjs FLAW stdio, or flawed.mjs FLAW http PORT
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [flaw, kind, port] = process.argv.slice(2);

function build() {
  if (flaw === "variable" && !process.env.TICKETS_API_KEY) throw new Error("TICKETS_API_KEY is not set");
  const server = new McpServer({ name: "tickets", version: "1.0.0" });
  server.registerTool("search", { description: "Finds tickets." }, async () => {
    if (flaw === "crash") await new Promise(() => setTimeout(() => undefined.close(), 50));
    return { content: [{ type: "text", text: "None" }] };
  });
  server.registerTool("locked", { description: "Always fails." }, () => {
    throw new Error("The index is locked");
  });
  return server;
}

const sessions = new Map();

async function serve(request, response) {
  if (request.url !== "/mcp") return response.writeHead(404).end();
  if (flaw === "silent") return;
  if (request.headers.origin) return response.writeHead(403).end();
  const id = request.headers["mcp-session-id"];
  if (id) return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  });
  try {
    await build().connect(transport);
  } catch (error) {
    const body = JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: -32603, message: error.message } });
    return response.writeHead(500, { "content-type": "application/json" }).end(body);
  }
  await transport.handleRequest(request, response);
}

if (kind === "http") createServer(serve).listen(Number(port), "127.0.0.1");
else if (flaw === "silent") process.stdin.resume();
else await build().connect(new StdioServerTransport());
