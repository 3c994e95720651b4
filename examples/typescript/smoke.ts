// Stands for your own tests. Usage: smoke.js SERVER_COMMAND...
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args]: string[] = process.argv.slice(2);
const client = new Client({ name: "smoke-test", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command, args }));
await client.listTools();
const result = await client.callTool({ name: "count_words", arguments: { text: "one two three" } });
assert.deepEqual(result.content, [{ type: "text", text: "3" }]);
await client.close();
