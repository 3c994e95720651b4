// A minimal server on version 1 of the TypeScript SDK. Usage: v1.js stdio, or v1.js http PORT [cured]
import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const [kind, port, cured] = process.argv.slice(2);

function build(): McpServer {
  const server = new McpServer({ name: "words", version: "1.0.0" });
  server.registerTool(
    "count_words",
    {
      description: "Counts the words in a text.",
      inputSchema: { text: z.string().describe("The text to count") },
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    ({ text }) => ({ content: [{ type: "text", text: String(text.match(/\S+/g)?.length ?? 0) }] }),
  );
  server.registerResource("about", "words://about", { description: "What a word is.", mimeType: "text/plain" }, (uri) => ({
    contents: [{ uri: uri.href, mimeType: "text/plain", text: "Spaces separate words." }],
  }));
  server.registerPrompt(
    "shorten",
    { description: "Asks for a shorter text.", argsSchema: { text: z.string().describe("The text to shorten") } },
    ({ text }) => ({ messages: [{ role: "user", content: { type: "text", text: `Shorten this: ${text}` } }] }),
  );
  return server;
}

async function serveHttp(): Promise<void> {
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map<string, InstanceType<typeof StreamableHTTPServerTransport>>();
  const address = `127.0.0.1:${port}`;
  const cure = { enableDnsRebindingProtection: true, allowedHosts: [address], allowedOrigins: [`http://${address}`] };

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    if (request.url !== "/mcp") return response.writeHead(404).end();
    const id = request.headers["mcp-session-id"];
    if (typeof id === "string") {
      return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    }
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id): void => void sessions.set(id, transport),
      onsessionclosed: (id): void => void sessions.delete(id),
      ...(cured ? cure : {}),
    });
    await build().connect(transport);
    return transport.handleRequest(request, response);
  }

  createServer(serve).listen(Number(port), "127.0.0.1");
}

await (kind === "http" ? serveHttp() : build().connect(new StdioServerTransport()));
