"""Picks the SDK's way of logging in that fits the credentials at hand."""

import time
import uuid
from typing import Any

import httpx2
import jwt
from mcp.client import oauth


async def browse(url: str) -> None:
    """Stands for the browser, and for a user who gives up at an error page."""
    async with httpx2.AsyncClient(follow_redirects=True) as browser:
        (await browser.get(url)).raise_for_status()


def choose_auth(url: str, given: dict[str, Any]) -> httpx2.Auth:
    async def sign(audience: str) -> str:
        me, now = given["client_id"], int(time.time())
        claims = {"iss": me, "sub": me, "aud": audience, "jti": uuid.uuid4().hex, "iat": now, "exp": now + 60}
        return jwt.encode(claims, given["private_key_pem"], given["signing_algorithm"])

    async def exchange_identity(wanted: oauth.GrantContext) -> str:
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:id-jag",
            "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
            "subject_token": given["idp_id_token"],
            "client_id": given["idp_client_id"],
            "audience": wanted.issuer,
            "resource": wanted.resource,
        }
        async with httpx2.AsyncClient() as http:
            return str((await http.post(given["idp_token_endpoint"], data=form)).json()["access_token"])

    known = {name: given[name] for name in ("issuer", "client_id", "client_secret") if name in given}
    if given["name"].startswith("auth/client-credentials"):
        signer = sign if "private_key_pem" in given else None
        return oauth.ClientCredentialsAuth(url, **known, assertion_provider=signer, scopes=[])
    settings = oauth.ServerSettings(
        client=oauth.RegisteredClient(**known) if known else None,
        grant=oauth.jwt_bearer(exchange_identity) if "idp_id_token" in given else None,
        scopes=[] if "idp_id_token" in given else None,
        # Without this, the SDK uses its metadata document only where the issuer sends `iss`.
        allow_fixed_redirect_uri="client_metadata_url" in given,
    )
    return oauth.BrowserAuth(
        "python-example",
        client_metadata_url=given.get("client_metadata_url"),
        server_settings={url: settings},
        open_url=browse,
    )
