// Uses a server's views as a host of MCP Apps does, short of showing them, and prints the size of each.
// Usage: apps-host.mjs (legacy|auto) URL
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { RESOURCE_MIME_TYPE, getToolUiResourceUri } from "@modelcontextprotocol/ext-apps/app-bridge";
import { EXTENSION_ID } from "@modelcontextprotocol/ext-apps/server";

const [mode, url] = process.argv.slice(2);
const capabilities = { extensions: { [EXTENSION_ID]: { mimeTypes: [RESOURCE_MIME_TYPE] } } };
const client = new Client({ name: "apps-host", version: "1.0.0" }, { capabilities, versionNegotiation: { mode } });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
for (const tool of (await client.listTools()).tools) {
  await client.callTool({ name: tool.name, arguments: {} });
  const uri = getToolUiResourceUri(tool);
  if (uri) console.log(`${uri} has ${(await client.readResource({ uri })).contents[0].text.length} characters`);
}
await client.close();
