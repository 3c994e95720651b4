// A server on the official MCP Apps SDK, in both eras. Its first argument plants a fault: none, dangling, type, origin,
// misplaced or fallback. With choosy or brittle, it hides its tool from a client without the extension, or exits.
// Usage: apps.mjs FAULT stdio, or apps.mjs FAULT http PORT
import { createServer } from "node:http";
import { RESOURCE_MIME_TYPE, getUiCapability, registerAppResource, registerAppTool } from "@modelcontextprotocol/ext-apps/server";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const [fault, kind, port] = process.argv.slice(2);
const uri = "ui://shop/cart.html";
const csp = { resourceDomains: [fault === "origin" ? "https://example.com" : "https://*.example.com"] };
// A bundle of a megabyte, which mentions an origin that it never loads.
const bundle = `const docs = "https://docs.example.org";${"void 0;".repeat(150_000)}`;
const html = `<!doctype html><script src="https://cdn.example.com/chart.js"></script><script>${bundle}</script>`;
const annotations = { readOnlyHint: true, destructiveHint: false, openWorldHint: false };

function build() {
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  const ui = { resourceUri: fault === "dangling" ? "ui://shop/cart" : uri, ...(fault === "misplaced" && { csp }) };
  const block = fault === "fallback" ? { type: "resource_link", uri, name: "cart" } : { type: "text", text: "Two items" };
  const described = (title) => ({ title, description: `${title}.`, annotations });
  const cart = registerAppTool(server, "show_cart", { ...described("Shows the cart"), _meta: { ui } }, () => ({ content: [block] }));
  registerAppTool(server, "refresh", { ...described("Reloads the cart"), _meta: { ui: { visibility: ["app"] } } }, () => ({
    content: [],
    structuredContent: { items: 2, total: 9 },
  }));
  const mimeType = fault === "type" ? "text/html" : RESOURCE_MIME_TYPE;
  const _meta = { ui: fault === "misplaced" ? {} : { csp } };
  registerAppResource(server, "cart", uri, {}, () => ({ contents: [{ uri, mimeType, text: html, _meta }] }));
  server.server.oninitialized = () => {
    if (getUiCapability(server.server.getClientCapabilities())) return;
    if (fault === "choosy") cart.remove();
    if (fault === "brittle") process.exit(1);
  };
  return server;
}

if (kind === "http") {
  const serve = toNodeHandler(createMcpHandler(build));
  createServer((request, response) =>
    request.url === "/mcp" ? serve(request, response) : response.writeHead(404).end(),
  ).listen(Number(port), "127.0.0.1");
} else {
  serveStdio(build);
}
