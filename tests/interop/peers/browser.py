"""Stands for the user's browser: follows redirects, past any proxy, and prints the query that reaches the client.

Usage: browser.py [--deliver] CA_FILE REDIRECT_URI URL

With --deliver it also requests the redirect URI, for a client that listens there.
"""

import http.client
import ssl
import sys
from urllib.parse import urlsplit

ca_file, redirect_uri, location = sys.argv[-3:]
trust = ssl.create_default_context()
trust.load_verify_locations(ca_file)
while not location.startswith(f"{redirect_uri}?"):
    url = urlsplit(location)
    assert url.hostname == "127.0.0.1", url.hostname
    is_https = url.scheme == "https"
    page = (
        http.client.HTTPSConnection(url.netloc, context=trust) if is_https else http.client.HTTPConnection(url.netloc)
    )
    page.request("GET", f"{url.path}?{url.query}", headers={"Accept": "text/html"})
    answer = page.getresponse()
    assert answer.status == 302, answer.read()
    location = answer.headers["Location"]
url = urlsplit(location)
if sys.argv[1] == "--deliver":
    page = http.client.HTTPConnection(url.netloc)
    page.request("GET", f"{url.path}?{url.query}")
    page.getresponse().read()
print(url.query)
