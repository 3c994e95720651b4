"""A protected MCP server and a strict authorization server, each on a port of its own, both on https.

It needs the Python 2 SDK. Usage: protected.py FOLDER MCP_PORT LOGIN_PORT

It writes its certificate authority to FOLDER/ca.pem, and appends each secret that it sees, each grant and each
refusal to FOLDER/journal.jsonl. The tool `expire` ends all access tokens, so that the client has to refresh.
"""

import asyncio
import base64
import hashlib
import ipaddress
import json
import secrets
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote, urlencode, urlsplit

import jwt
import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse
from starlette.routing import Route

FOLDER, MCP_PORT, LOGIN_PORT = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
RESOURCE = f"https://127.0.0.1:{MCP_PORT}/mcp"
METADATA_PATH = "/.well-known/oauth-protected-resource/mcp"
ISSUER = f"https://127.0.0.1:{LOGIN_PORT}/tenant"
SCOPE = "tools"
SIGNING_KEY = secrets.token_bytes(32)
NO_STORE = {"Cache-Control": "no-store"}

clients, codes, refresh_tokens, access_tokens = {}, {}, {}, set()


def note(kind, value):
    with (FOLDER / "journal.jsonl").open("a") as journal:
        print(json.dumps([kind, value]), file=journal)
    return value


def new_secret(kind):
    return note(kind, secrets.token_urlsafe(32))


class Refusal(Exception):
    pass


def require(condition, error, description):
    if not condition:
        raise Refusal(error, note("refusal", description))


async def refuse(_request, refusal):
    return JSONResponse({"error": refusal.args[0], "error_description": refusal.args[1]}, 400, NO_STORE)


async def server_metadata(_request):
    return JSONResponse(
        {
            "issuer": ISSUER,
            "authorization_endpoint": f"{ISSUER}/authorize",
            "token_endpoint": f"{ISSUER}/token",
            "registration_endpoint": f"{ISSUER}/register",
            "scopes_supported": [SCOPE],
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic"],
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }
    )


async def register(request):
    client = await request.json()
    for uri in map(urlsplit, client["redirect_uris"]):
        require(uri.scheme == "https" or uri.hostname == "127.0.0.1", "invalid_redirect_uri", "insecure redirect URI")
    client |= {
        "client_id": secrets.token_hex(8),
        "client_secret": new_secret("client_secret"),
        "client_secret_expires_at": 0,
        "token_endpoint_auth_method": "client_secret_basic",
    }
    clients[client["client_id"]] = client
    return JSONResponse(client, 201, NO_STORE)


async def authorize(request):
    asked = dict(request.query_params)
    registered = clients.get(asked.get("client_id"), {}).get("redirect_uris", [])
    require(asked.get("redirect_uri") in registered, "invalid_request", "unregistered redirect URI")
    require(asked.get("response_type") == "code", "unsupported_response_type", "not the code flow")
    require(asked.get("code_challenge_method") == "S256", "invalid_request", "no PKCE")
    require(asked.get("resource") == RESOURCE, "invalid_target", "wrong resource on authorize")
    code = new_secret("code")
    codes[code] = asked
    answer = urlencode({"code": code, "state": asked["state"], "iss": ISSUER})
    return RedirectResponse(f"{asked['redirect_uri']}?{answer}", 302)


def authenticate(request):
    encoded = note("basic", request.headers.get("Authorization", "").removeprefix("Basic "))
    client_id, _, secret = map(unquote, base64.b64decode(encoded).decode().partition(":"))
    require(clients.get(client_id, {}).get("client_secret") == secret, "invalid_client", "wrong client secret")
    return client_id


def redeem_code(form, client_id):
    asked = codes.pop(form.get("code"), {})
    require(asked.get("client_id") == client_id, "invalid_grant", "unknown code")
    require(form.get("redirect_uri") == asked["redirect_uri"], "invalid_grant", "another redirect URI")
    digest = hashlib.sha256(note("verifier", form["code_verifier"]).encode()).digest()
    challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    require(challenge == asked["code_challenge"], "invalid_grant", "wrong verifier")


async def token(request):
    form, client_id = await request.form(), authenticate(request)
    require(form.get("resource") == RESOURCE, "invalid_target", "wrong resource on token")
    if form["grant_type"] == "authorization_code":
        redeem_code(form, client_id)
    else:
        require(refresh_tokens.pop(form.get("refresh_token"), None) == client_id, "invalid_grant", "spent token")
    note("grant", form["grant_type"])
    claims = {"iss": ISSUER, "aud": form["resource"], "exp": int(time.time()) + 900, "scope": SCOPE}
    access = note("access_token", jwt.encode(claims | {"jti": secrets.token_hex(8)}, SIGNING_KEY, "HS256"))
    refresh = new_secret("refresh_token")
    access_tokens.add(access)
    refresh_tokens[refresh] = client_id
    issued = {"access_token": access, "token_type": "Bearer", "expires_in": 900, "refresh_token": refresh}
    return JSONResponse(issued | {"scope": SCOPE}, headers=NO_STORE)


login = Starlette(
    routes=[
        Route("/.well-known/oauth-authorization-server/tenant", server_metadata),
        Route("/tenant/register", register, methods=["POST"]),
        Route("/tenant/authorize", authorize),
        Route("/tenant/token", token, methods=["POST"]),
    ],
    exception_handlers={Refusal: refuse},
)
server = MCPServer("protected", version="1.0.0", log_level="WARNING")


@server.tool()
def echo(message: str) -> str:
    """Repeats a message."""
    return f"Echo: {message}"


@server.tool()
def expire() -> str:
    """Ends every access token."""
    access_tokens.clear()
    return "Expired"


tools = server.streamable_http_app()


def admit(request):
    """The answer to give in the MCP server's place, if any."""
    if request.url.path == METADATA_PATH:
        return JSONResponse({"resource": RESOURCE, "authorization_servers": [ISSUER], "scopes_supported": [SCOPE]})
    access = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if access in access_tokens:
        jwt.decode(access, SIGNING_KEY, ["HS256"], audience=RESOURCE, issuer=ISSUER)
        return None
    challenge = f'Bearer resource_metadata="https://127.0.0.1:{MCP_PORT}{METADATA_PATH}", scope="{SCOPE}"'
    challenge += ', error="invalid_token"' if access else ""
    return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})


async def guarded(scope, receive, send):
    answer = admit(Request(scope)) if scope["type"] == "http" else None
    if answer:
        # A refusal that overtakes the request's body would leave that message unjudged, on some runs only.
        await Request(scope, receive).body()
    await (answer or tools)(scope, receive, send)


def write_certificates():
    authority_key, key, now = (
        ec.generate_private_key(ec.SECP256R1()),
        ec.generate_private_key(ec.SECP256R1()),
        datetime.now(UTC),
    )

    def issue(file, name, public_key, *extensions):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={common}") for common in ("authority", name))
        day = timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, public_key, x509.random_serial_number(), now - day, now + day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        (FOLDER / file).write_bytes(
            builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )

    public = authority_key.public_key()
    signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
    identifier = x509.SubjectKeyIdentifier.from_public_key(public)
    issue("ca.pem", "authority", public, x509.BasicConstraints(True, 0), signs_certificates, identifier)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    issue("server.pem", "server", key.public_key(), names, x509.AuthorityKeyIdentifier.from_issuer_public_key(public))
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (FOLDER / "key.pem").write_bytes(key.private_bytes(*form))


async def main():
    tls = {"ssl_certfile": FOLDER / "server.pem", "ssl_keyfile": FOLDER / "key.pem", "log_level": "warning"}
    configs = uvicorn.Config(login, port=LOGIN_PORT, **tls), uvicorn.Config(guarded, port=MCP_PORT, **tls)
    await asyncio.gather(*(uvicorn.Server(config).serve() for config in configs))


write_certificates()
asyncio.run(main())
