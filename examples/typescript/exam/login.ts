// The SDK's OAuth providers, and the part of a login that it leaves to the program: storage and the browser.
import { randomUUID } from "node:crypto";
import {
  ClientCredentialsProvider,
  CrossAppAccessProvider,
  DpopSession,
  PrivateKeyJwtProvider,
  requestJwtAuthorizationGrant,
} from "@modelcontextprotocol/client";
import type {
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { context } from "./context.js";

const REDIRECT_URL = "http://127.0.0.1/callback";
const MAX_LOGINS = 2;

const { client_id, client_secret, issuer } = context;
let client: StoredOAuthClientInformation | undefined = client_id ? { client_id, client_secret, issuer } : undefined;
let tokens: StoredOAuthTokens | undefined;
// Kept for one login only, so that the next one sees whether the server has changed its issuer.
let pending: { page?: URL; verifier?: string; discovery?: OAuthDiscoveryState } = {};
const dpop = context.name === "auth/dpop-nonce" ? await DpopSession.create() : undefined;

const forUser: OAuthClientProvider = {
  redirectUrl: REDIRECT_URL,
  clientMetadataUrl: context.client_metadata_url,
  clientMetadata: { client_name: "typescript-example", redirect_uris: [REDIRECT_URL] },
  state: () => randomUUID(),
  clientInformation: () => client,
  saveClientInformation: (saved) => void (client = saved),
  tokens: () => tokens,
  saveTokens(saved) {
    tokens = saved;
    pending = {};
  },
  codeVerifier: () => pending.verifier ?? "",
  saveCodeVerifier: (saved) => void (pending.verifier = saved),
  discoveryState: () => pending.discovery,
  saveDiscoveryState: (saved) => void (pending.discovery = saved),
  redirectToAuthorization: (page) => void (pending.page = page),
  dpop: dpop && (() => dpop),
};

function chooseProvider(): OAuthClientProvider {
  const known = { clientId: client_id, clientSecret: client_secret, expectedIssuer: issuer };
  if (context.idp_id_token) {
    return new CrossAppAccessProvider({
      ...known,
      async assertion({ authorizationServerUrl, resourceUrl }) {
        const grant = await requestJwtAuthorizationGrant({
          tokenEndpoint: context.idp_token_endpoint,
          audience: authorizationServerUrl,
          resource: resourceUrl,
          idToken: context.idp_id_token,
          clientId: context.idp_client_id,
        });
        return grant.jwtAuthGrant;
      },
    });
  }
  if (context.private_key_pem) {
    const { private_key_pem: privateKey, signing_algorithm: algorithm } = context;
    return new PrivateKeyJwtProvider({ ...known, privateKey, algorithm });
  }
  return context.name === "auth/client-credentials-basic" ? new ClientCredentialsProvider(known) : forUser;
}

export const authProvider: OAuthClientProvider = chooseProvider();

// Runs `action`, and again after each login that it calls for.
export async function loggingIn<T>(transport: StreamableHTTPClientTransport, action: () => Promise<T>): Promise<T> {
  for (let logins = 0; ; logins++) {
    try {
      return await action();
    } catch (error) {
      if (!pending.page || logins === MAX_LOGINS) throw error;
      await transport.finishAuth(await browse(pending.page));
    }
  }
}

async function browse(page: URL): Promise<URLSearchParams> {
  const response = await fetch(page, { redirect: "manual" });
  const callback = new URL(response.headers.get("Location") ?? "").searchParams;
  if (callback.get("state") !== page.searchParams.get("state")) throw new Error("the callback has another state");
  return callback;
}
