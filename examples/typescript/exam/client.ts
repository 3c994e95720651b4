// Takes every scenario of `mcplint exam` with the official TypeScript SDK. Usage: client.js URL
import { Client, SdkHttpError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { CallToolResult, ElicitRequestParams, ElicitResult } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { context, type Step } from "./context.js";
import { authProvider, loggingIn } from "./login.js";

const url = new URL(process.argv[2]);
const mode = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION === "2025-11-25" ? "legacy" : "auto";

interface Connection {
  client: Client;
  tasks: TasksClientExtension;
  transport: StreamableHTTPClientTransport;
}

const newTransport = (): StreamableHTTPClientTransport => new StreamableHTTPClientTransport(url, { authProvider });
const run = <T>(request: () => Promise<T>): Promise<T> => loggingIn(newTransport(), request);

async function connect(): Promise<Connection> {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: "typescript-example", version: "1.0.0" },
    {
      capabilities: { elicitation: { form: { applyDefaults: true }, url: {} }, sampling: {}, roots: {} },
      extensions: [tasks],
      versionNegotiation: { mode },
    },
  );
  client.setRequestHandler("elicitation/create", ({ params }) => elicit(params));
  client.setRequestHandler("sampling/createMessage", () => ({
    model: "none",
    role: "assistant",
    content: { type: "text", text: "A sample." },
  }));
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///project" }] }));
  const transport = newTransport();
  await client.connect(transport);
  return { client, tasks, transport };
}

// Stands for a user who accepts. The SDK fills in the defaults.
function elicit(params: ElicitRequestParams): ElicitResult {
  if (params.mode === "url") return { action: "accept" };
  const open = Object.entries(params.requestedSchema.properties).filter(([, field]) => field.default === undefined);
  const answers = open.map(([name, field]) => [name, field.type === "boolean" ? true : "An answer."]);
  return { action: "accept", content: Object.fromEntries(answers) };
}

async function call({ client, tasks }: Connection, step: Step): Promise<unknown> {
  const { tools } = await run(() => client.listTools());
  if (!tools.some((tool) => tool.name === step.name)) return undefined;
  const params = { name: step.name, arguments: step.arguments };
  const outcome = await run(() => tasks.callTool(params, { timeout: step.timeout_ms }));
  if (outcome.kind === "result") return outcome.result.content;
  if (step.cancel) return tasks.cancel(outcome.task.taskId);
  const answered = new Set<string>();
  const task = await tasks.waitFor(outcome.task.taskId, {
    async onUpdate(update) {
      for (const [key, request] of Object.entries(update.status === "input_required" ? update.inputRequests : {})) {
        if (request.method !== "elicitation/create" || answered.has(key)) continue;
        answered.add(key);
        await tasks.update(update.taskId, { [key]: elicit(request.params as ElicitRequestParams) });
      }
    },
  });
  return task.status === "completed" ? (task.result as CallToolResult).content : undefined;
}

async function perform(connection: Connection, step: Step): Promise<unknown> {
  const { client } = connection;
  switch (step.method) {
    case "tools/call":
      return call(connection, step);
    case "resources/read": {
      const resource = (await client.listResources()).resources.find(({ name }) => name === step.name);
      return resource && (await client.readResource({ uri: resource.uri })).contents;
    }
    case "prompts/get":
      await client.listPrompts();
      return (await client.getPrompt({ name: step.name, arguments: step.arguments })).messages;
    case "instructions":
      return client.getInstructions();
  }
}

let connection = await run(connect);

// The SDK leaves it to the program to replace an expired session.
async function attempt(step: Step): Promise<unknown> {
  try {
    return await perform(connection, step);
  } catch (error) {
    if (!(error instanceof SdkHttpError && error.status === 404)) throw error;
    await connection.client.close();
    connection = await run(connect);
    return perform(connection, step);
  }
}

const results: unknown[] = [];
for (const step of context.steps) results.push(await attempt(step).catch(console.error));
if (context.submit) await connection.client.callTool({ name: "submit", arguments: { text: JSON.stringify(results) } });
await connection.transport.terminateSession();
await connection.client.close();
