// A stdio server whose tools each change in one way when WIDE is set. Usage: contract.mjs 1|2
// Version 1 of the SDK is given zod 3, whose schemas are written differently.
const isOld = process.argv[2] === "1";
const { z } = await import(isOld ? "zod/v3" : "zod");
const { McpServer } = await import(isOld ? "@modelcontextprotocol/sdk/server/mcp.js" : "@modelcontextprotocol/server");
const { StdioServerTransport } = await import(
  isOld ? "@modelcontextprotocol/sdk/server/stdio.js" : "@modelcontextprotocol/server/stdio"
);

const pick = (narrow, wide) => (process.env.WIDE ? wide : narrow);
const [cat, dog, fish] = ["cat", "dog", "fish"].map((kind) => z.object({ kind: z.literal(kind), [kind]: z.number() }));
const node = z.object({ size: pick(z.number().max(5), z.number()), kids: z.lazy(() => z.array(node)) });
const address = z.object({ city: pick(z.string(), z.string().optional()) });
const types = {
  optional_enum: z.enum(pick(["a", "b"], ["a", "b", "c"])).nullish(),
  constant: pick(z.literal("a"), z.union([z.literal("a"), z.literal("b")])),
  nullable: pick(z.string(), z.string().nullable()),
  bound: pick(z.number().int().positive(), z.number().int().nonnegative()).nullable(),
  format: pick(z.string().uuid(), z.string()),
  items: z.array(pick(z.number(), z.union([z.number(), z.string()]))),
  tuple: z.tuple([pick(z.string().min(2), z.string()), z.number()]),
  record: z.record(z.string(), pick(z.number(), z.number().nullable())),
  shared: z.object({ home: address, work: address.nullable() }),
  recursive: node,
  union: z.union(pick([cat, z.string()], [dog, cat, z.string()])),
  tagged_union: z.discriminatedUnion("kind", pick([cat, dog], [fish, cat, dog])),
};

const server = new McpServer({ name: "contract", version: "1.0.0" });
for (const [name, value] of Object.entries(types)) {
  const schema = isOld ? { value } : z.object({ value });
  const description = `Takes and returns ${name}, in ${process.cwd()}.`;
  server.registerTool(name, { description, inputSchema: schema, outputSchema: schema }, () => ({ content: [] }));
}
await server.connect(new StdioServerTransport());
