// A server on version 2 of the TypeScript SDK. With `stateless` it refuses the handshake.
// Usage: server.mjs stdio 0 [stateless], or server.mjs http PORT [stateless]
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [kind, port, stateless] = process.argv.slice(2);
const options = stateless ? { legacy: "reject" } : {};

function build() {
  const server = new McpServer({ name: "typescript-2", version: "1.0.0" });
  server.registerTool(
    "echo",
    { description: "Repeats a message.", inputSchema: z.object({ message: z.string() }) },
    ({ message }) => ({ content: [{ type: "text", text: `Echo: ${message}` }] }),
  );
  return server;
}

if (kind === "stdio") {
  serveStdio(build, options);
} else {
  const handler = createMcpHandler(build, options);
  createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    const answer = await handler.fetch(new Request(`http://${headers.host}${request.url}`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    (answer.body ? Readable.fromWeb(answer.body) : Readable.from([])).pipe(response);
  }).listen(Number(port), "127.0.0.1");
}
