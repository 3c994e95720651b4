// A minimal server on version 2 of the TypeScript SDK. Usage: v2.js stdio, or v2.js http PORT [cured]
import { createServer } from "node:http";
import * as mcp from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [kind, port, cured] = process.argv.slice(2);

function build(): mcp.McpServer {
  const server = new mcp.McpServer({ name: "words", version: "1.0.0" });
  server.registerTool(
    "count_words",
    {
      description: "Counts the words in a text.",
      inputSchema: z.object({ text: z.string().describe("The text to count") }),
      annotations: { readOnlyHint: true, openWorldHint: false },
    },
    ({ text }) => ({ content: [{ type: "text", text: String(text.match(/\S+/g)?.length ?? 0) }] }),
  );
  server.registerResource("about", "words://about", { description: "What a word is.", mimeType: "text/plain" }, (uri) => ({
    contents: [{ uri: uri.href, mimeType: "text/plain", text: "Spaces separate words." }],
  }));
  server.registerPrompt(
    "shorten",
    { description: "Asks for a shorter text.", argsSchema: z.object({ text: z.string().describe("The text to shorten") }) },
    ({ text }) => ({ messages: [{ role: "user", content: { type: "text", text: `Shorten this: ${text}` } }] }),
  );
  return server;
}

function refusal(request: Request): Response | undefined {
  return (
    mcp.hostHeaderValidationResponse(request, mcp.localhostAllowedHostnames()) ??
    mcp.originValidationResponse(request, mcp.localhostAllowedOrigins())
  );
}

async function serveHttp(): Promise<void> {
  const { toNodeHandler } = await import("@modelcontextprotocol/node");
  const handler = mcp.createMcpHandler(build);
  const guarded = { fetch: async (request: Request): Promise<Response> => refusal(request) ?? handler.fetch(request) };
  const serve = toNodeHandler(cured ? guarded : handler);
  createServer((request, response) =>
    request.url === "/mcp" ? serve(request, response) : response.writeHead(404).end(),
  ).listen(Number(port), "127.0.0.1");
}

if (kind === "http") await serveHttp();
else serveStdio(build);
