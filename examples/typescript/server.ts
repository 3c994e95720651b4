// A stdio server with one tool.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

function createServer(): McpServer {
  const server = new McpServer({ name: "words", version: "1.0.0" });
  server.registerTool(
    "count_words",
    {
      description: "Counts the words in a text.",
      inputSchema: z.object({ text: z.string().describe("The text to count") }),
    },
    ({ text }) => {
      console.error("counting words");
      return { content: [{ type: "text", text: String(text.match(/\S+/g)?.length ?? 0) }] };
    },
  );
  return server;
}

serveStdio(createServer);
