// What `mcplint exam` tells the client of a scenario.

export interface Step {
  method: "tools/call" | "resources/read" | "prompts/get" | "instructions";
  name: string;
  arguments?: Record<string, string>;
  timeout_ms?: number;
  cancel?: boolean;
}

// The credentials are there only in the scenarios that need them.
interface Context {
  name: string;
  steps: Step[];
  submit: boolean;
  client_metadata_url?: string;
  issuer: string;
  client_id: string;
  client_secret: string;
  private_key_pem: string;
  signing_algorithm: string;
  idp_client_id: string;
  idp_id_token: string;
  idp_token_endpoint: string;
}

export const context: Context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
