//! `--forward` and `--tls`, and the certificate authority behind both.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use super::secure::{authority, pem_file, runtime, serve_tls};
use crate::support::mcp::{self, CALL_HEADERS, JSON};
use crate::support::proxy::{OK, Proxy};
use crate::support::wire::{ClosedPort, Message, Server, Wire, sized};

const OWN_CA: &str = "home/ca/certificate.pem";

fn tunnel(proxy: &Proxy, to: SocketAddr) -> Wire {
    let mut client = Wire::dial(proxy.address());
    client.send(format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n\r\n"));
    assert_eq!(client.head().status(), 200);
    client
}

/// The whole response to a GET, if the certificate is one that `ca` signed.
#[allow(deprecated, reason = "the provider is the one that mcplint itself uses")]
fn get_over_tls(stream: &TcpStream, ca: &Path, path: &str) -> Option<String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(ca).unwrap().flatten());
    let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let mut tls =
        StreamOwned::new(ClientConnection::new(Arc::new(config), "127.0.0.1".try_into().unwrap()).unwrap(), stream);
    write!(tls, "GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n").ok()?;
    let mut response = String::new();
    tls.read_to_string(&mut response).ok().map(|_| response)
}

fn get_plain(proxy: &Proxy, server: &mut Server, path: &str, response: Vec<u8>) -> Message {
    let (mut client, address) = (Wire::dial(proxy.address()), server.address());
    client.send(format!("GET http://{address}{path} HTTP/1.1\r\nHost: {address}\r\n\r\n"));
    assert_eq!(server.answer(response).first_line, format!("GET {path} HTTP/1.1"));
    client.message()
}

#[test]
fn a_named_host_is_decrypted_and_any_other_is_left_unread() {
    let (runtime, issuer) = (runtime(), authority(&[]));
    let ([named, other], ca) = ([(); 2].map(|()| serve_tls(&runtime, &issuer, "127.0.0.1")), pem_file(&issuer));
    let proxy = Proxy::launch(&format!("https://{named}/mcp"), &["--forward", "--ca-cert", ca.to_str().unwrap()]);
    let real = proxy.path("real.pem");
    fs::write(&real, issuer.pem()).unwrap();
    let get = |to, ca: &Path, path| get_over_tls(tunnel(&proxy, to).stream(), ca, path);

    assert!(get(other, &real, "/private").unwrap().contains("HTTP/1.1 /private"));
    assert_eq!(get(other, &proxy.path(OWN_CA), "/private"), None);
    assert_eq!(get(named, &real, "/mcp"), None);
    proxy.said("make it trust the proxy's certificate");
    assert!(get(named, &proxy.path(OWN_CA), "/mcp").unwrap().contains("HTTP/1.1 /mcp Some(\"127.0.0.1\")"));
    assert_eq!(proxy.recorded("request", 1, &["url"]), [format!("https://{named}/mcp")]);
}

#[test]
fn plain_requests_and_plain_tunnels_are_recorded_only_for_named_hosts() {
    let (mut named, mut other) = (Server::new(), Server::new());
    let proxy = Proxy::launch(&ClosedPort::new().url(), &["--forward", "--decrypt", &named.address().to_string()]);
    assert_eq!(get_plain(&proxy, &mut other, "/private", sized(OK, "", "unread")).text(), "unread");
    let mut client = tunnel(&proxy, other.address());
    client.send("not\r\nHTTP\r\n\r\n");
    assert_eq!(other.answer("nor\r\nthis\r\n\r\n").headers, ["HTTP"]);
    assert_eq!(client.head().headers, ["this"]);

    for (mut client, target) in
        [(Wire::dial(proxy.address()), named.url()), (tunnel(&proxy, named.address()), "/mcp".into())]
    {
        client.send(sized(&format!("POST {target} HTTP/1.1\r\nHost: as.sent"), CALL_HEADERS, mcp::call(1)));
        let asked = named.answer(sized(OK, JSON, mcp::result(1)));
        assert_eq!((&*asked.first_line, asked.header("Host")), ("POST /mcp HTTP/1.1", Some("as.sent")));
        assert_eq!(client.message().text(), mcp::result(1));
    }
    assert_eq!(proxy.recorded("request", 2, &["url"]), [named.url(), named.url()]);
    assert!(proxy.records("action").is_empty());
}

#[test]
fn of_an_authorization_server_only_the_login_is_recorded() {
    let (mut server, mut issuer) = (Server::new(), Server::new());
    let (proxy, origin) = (Proxy::launch(&server.url(), &["--forward"]), format!("http://{}", issuer.address()));
    let mut get =
        |path, body: &str| assert_eq!(get_plain(&proxy, &mut issuer, path, sized(OK, JSON, body)).text(), body);
    get("/token", "{}");
    let resource = json!({"resource": server.url(), "authorization_servers": [origin]}).to_string();
    let path = "/.well-known/oauth-protected-resource";
    assert_eq!(get_plain(&proxy, &mut server, path, sized(OK, JSON, &resource)).text(), resource);
    get("/.well-known/openid-configuration", &json!({"token_endpoint": format!("{origin}/token")}).to_string());
    get("/private", "{}");
    get("/token?second", "{}");
    let steps = [format!("{origin}/.well-known/openid-configuration"), format!("{origin}/token?second")];
    assert_eq!(proxy.recorded("request", 3, &["url"])[1..], steps);
}

#[test]
fn mistakes_are_explained() {
    let (server, closed) = (Server::new(), ClosedPort::new());
    let proxy = Proxy::launch(&server.url(), &["--forward"]);
    let connect = format!("CONNECT {}", closed.url().split('/').nth(2).unwrap());
    for (line, status, said) in [("GET /mcp", 400, "HTTPS_PROXY"), (&connect, 502, "nothing is listening")] {
        let mut client = Wire::dial(proxy.address());
        client.send(format!("{line} HTTP/1.1\r\nHost: localhost\r\n\r\n"));
        let answer = client.message();
        assert!(answer.status() == status && answer.text().contains(said), "{}", answer.text());
    }
}

#[cfg(unix)]
#[test]
fn the_variables_are_given_to_a_command_or_else_printed() {
    let server = Server::new();
    let printing = Proxy::launch(&server.url(), &["--forward"]);
    assert!(printing.said("export HTTPS_PROXY=").contains(&format!("http://{}", printing.address())));

    let script = "echo told $0 $HTTPS_PROXY $NODE_USE_ENV_PROXY [$no_proxy]; cat $SSL_CERT_FILE > roots";
    let theirs = printing.path(OWN_CA);
    let variables = [("no_proxy", "127.0.0.1"), ("NODE_EXTRA_CA_CERTS", theirs.to_str().unwrap())];
    let mut proxy = Proxy::launch_with(&server.url(), &["--forward", "--", "sh", "-c", script, "{url}"], &variables);
    proxy.wait();
    assert_eq!(proxy.said("told "), format!("{} http://{} 1 []", server.url(), proxy.address()));
    let roots: Vec<_> = CertificateDer::pem_file_iter(proxy.path("roots")).unwrap().flatten().collect();
    for ca in [proxy.path(OWN_CA), theirs] {
        assert!(roots.contains(&CertificateDer::from_pem_file(ca).unwrap()));
    }
}

#[cfg(unix)]
#[test]
fn the_authority_lasts_and_its_key_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let mut server = Server::new();
    let first = Proxy::launch(&server.url(), &["--tls"]);
    first.said("Listening on https://");
    let (home, key, certificate) = (first.path("home"), first.path("home/ca/key.pem"), first.path("kept.pem"));
    fs::copy(first.path(OWN_CA), &certificate).unwrap();
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let again = |url: &str| Proxy::launch_with(url, &["--tls"], &[("MCPLINT_HOME", home.to_str().unwrap())]);
    let second = again(&server.url());
    assert_redirects_over_tls(&second, &mut server, &certificate);

    fs::set_permissions(&key, fs::Permissions::from_mode(0o644)).unwrap();
    let mut third = again(&server.url());
    assert_eq!(third.wait(), 2);
    third.said("other users can read key.pem");
}

#[test]
fn the_listener_can_be_given_a_certificate() {
    let (mut server, folder) = (Server::new(), tempfile::tempdir().unwrap());
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [certificate, key] =
        [("certificate", own.cert.pem()), ("key", own.signing_key.serialize_pem())].map(|(name, text)| {
            fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name).display().to_string()
        });
    let proxy = Proxy::launch(&server.url(), &["--tls-cert", &certificate, "--tls-key", &key]);
    assert_redirects_over_tls(&proxy, &mut server, certificate.as_ref());
    assert!(!proxy.path(OWN_CA).exists());

    let mut keyless = Proxy::launch(&server.url(), &["--tls-cert", &certificate, "--tls-key", &certificate]);
    assert_eq!(keyless.wait(), 2);
    keyless.said("holds no private key");
}

fn assert_redirects_over_tls(proxy: &Proxy, server: &mut Server, ca: &Path) {
    let client = Wire::dial(proxy.said("Listening on https://").split('/').next().unwrap().parse().unwrap());
    let moved = sized("HTTP/1.1 307 Moved", &format!("Location: {}/\r\n", server.url()), "");
    std::thread::scope(|scope| {
        scope.spawn(|| server.answer(moved));
        assert!(get_over_tls(client.stream(), ca, "/mcp").unwrap().contains("https://127.0.0.1/mcp/"));
    });
}
