//! HTTP/2 and TLS, with peers built on hyper and rustls.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::support::mcp::EVENT_STREAM;
use crate::support::proxy::{OK, Proxy, Rig};
use crate::support::wire::{Message, Wire, chunk, chunked_head, sized};

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Answers with how it was asked.
async fn describe(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let text = format!("{:?} {} {:?} {body:?}", head.version, head.uri, head.headers.get("host"));
    Ok(Response::new(text.into()))
}

fn serve(runtime: &Runtime, tls: Option<TlsAcceptor>) -> SocketAddr {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (tls, service) = (tls.clone(), hyper::service::service_fn(describe));
            tokio::spawn(async move {
                let builder = auto::Builder::new(TokioExecutor::new());
                match tls {
                    Some(tls) => builder.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await,
                    None => builder.serve_connection(TokioIo::new(stream), service).await,
                }
            });
        }
    });
    address
}

#[allow(deprecated, reason = "the provider is the one that mcplint itself uses")]
fn acceptor(certificate: &CertificateDer<'static>, key: &KeyPair) -> Option<TlsAcceptor> {
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let mut config =
        rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.clone()], key).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Some(Arc::new(config).into())
}

pub fn authority(names: &[&str]) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// An https server whose certificate for `name` is signed by `issuer`.
pub fn serve_tls(runtime: &Runtime, issuer: &CertifiedIssuer<KeyPair>, name: &str) -> SocketAddr {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
    serve(runtime, acceptor(certificate.der(), &key))
}

pub fn pem_file(issuer: &CertifiedIssuer<KeyPair>) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, format!("\u{feff}{}", issuer.pem())).unwrap();
    path
}

fn ask_http1(proxy: &Proxy) -> Message {
    let mut client = Wire::dial(proxy.address());
    client.send(sized("POST /mcp?a HTTP/1.1\r\nHost: localhost", "", "hi"));
    client.message()
}

type Http2 = hyper::client::conn::http2::SendRequest<Full<Bytes>>;

fn dial_http2(runtime: &Runtime, proxy: &Proxy) -> Http2 {
    runtime.block_on(async {
        let stream = TokioIo::new(TcpStream::connect(proxy.address()).await.unwrap());
        let (sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        sender
    })
}

fn post(host: &str) -> Request<Full<Bytes>> {
    let request = Request::post(format!("http://{host}/mcp?a")).header("cookie", "a=1").header("cookie", "b=2");
    request.body("hi".into()).unwrap()
}

fn ask_http2(runtime: &Runtime, client: &mut Http2) -> Bytes {
    runtime
        .block_on(async { client.send_request(post("localhost")).await.unwrap().collect().await.unwrap().to_bytes() })
}

#[test]
fn over_tls_the_server_is_asked_in_the_clients_http_version() {
    let (runtime, issuer) = (runtime(), authority(&[]));
    let (address, ca) = (serve_tls(&runtime, &issuer, "127.0.0.1"), pem_file(&issuer));
    let proxy = Proxy::launch(&format!("https://{address}/mcp"), &["--ca-cert", ca.to_str().unwrap()]);
    assert_eq!(ask_http1(&proxy).text(), format!("HTTP/1.1 /mcp?a Some(\"{address}\") b\"hi\""));
    let mut client = dial_http2(&runtime, &proxy);
    for _ in 0..2 {
        assert_eq!(ask_http2(&runtime, &mut client), format!("HTTP/2.0 https://{address}/mcp?a None b\"hi\""));
    }
    assert_eq!(proxy.recorded("response", 3, &["httpVersion"]), ["HTTP/1.1", "HTTP/2", "HTTP/2"]);
    assert_eq!(proxy.recorded("end", 3, &["reason"]), ["complete"; 3]);
    assert_eq!(proxy.recorded("frame", 6, &["partial"]), ["null"; 6]);
}

#[test]
fn an_http1_client_can_reach_a_server_in_http2_without_tls() {
    let runtime = runtime();
    let address = serve(&runtime, None);
    let proxy = Proxy::launch(&format!("http://{address}/mcp"), &["--upstream-http2"]);
    assert_eq!(ask_http1(&proxy).text(), format!("HTTP/2.0 http://{address}/mcp?a None b\"hi\""));
}

#[test]
fn an_http2_client_streams_from_an_http1_server_and_resets_pass_both_ways() {
    let (runtime, mut rig) = (runtime(), Rig::new(&[]));
    let mut client = dial_http2(&runtime, &rig.proxy);
    let mut open = || {
        let response = client.send_request(post("localhost"));
        let mut server = rig.server.caller();
        let asked = server.message();
        assert_eq!((&*asked.first_line, asked.header("Cookie")), ("POST /mcp?a HTTP/1.1", Some("a=1; b=2")));
        server.send(chunked_head(OK, EVENT_STREAM));
        (runtime.block_on(response).unwrap().into_body(), server)
    };
    let ((cancelled, mut first), (mut body, second)) = (open(), open());
    drop(cancelled);
    assert_eq!(first.rest(), b"");

    second.send(chunk(": last\n"));
    assert_eq!(runtime.block_on(body.frame()).unwrap().unwrap().into_data().unwrap(), ": last\n");
    drop(second);
    assert!(runtime.block_on(body.frame()).unwrap().is_err());
    assert_eq!(rig.proxy.recorded("end", 2, &["reason", "by"]), ["aborted client", "aborted server"]);
    assert_eq!(runtime.block_on(client.send_request(post("rebound.invalid"))).unwrap().status(), 403);
}

#[test]
fn a_certificate_is_checked_unless_the_user_says_otherwise() {
    let (runtime, issuer, own) = (runtime(), authority(&[]), authority(&["127.0.0.1"]));
    let (ca, own_file) = (pem_file(&issuer), pem_file(&own));
    let (signed, misnamed) = (serve_tls(&runtime, &issuer, "127.0.0.1"), serve_tls(&runtime, &issuer, "other.invalid"));
    let self_signed = serve(&runtime, acceptor(own.der(), own.key()));
    let cases: [(SocketAddr, &[&str], u16, &str); 7] = [
        (signed, &[], 502, "unknown issuer; name the certificate or its issuer with --ca-cert"),
        (signed, &["--ca-cert", own_file.to_str().unwrap()], 502, "not trusted"),
        (misnamed, &["--ca-cert", ca.to_str().unwrap()], 502, "is for another name"),
        (misnamed, &["--insecure"], 200, "certificate is not checked"),
        (self_signed, &[], 502, "--ca-cert"),
        (self_signed, &["--ca-cert", own_file.to_str().unwrap()], 200, "Listening"),
        (serve(&runtime, None), &[], 502, "does not speak TLS; try http://"),
    ];
    for (address, arguments, status, said) in cases {
        let proxy = Proxy::launch(&format!("https://{address}/mcp"), arguments);
        let answer = ask_http1(&proxy);
        assert!(answer.status() == status && (status == 200 || answer.text().contains(said)), "{}", answer.text());
        proxy.said(said);
    }
}

#[test]
fn a_server_may_end_its_response_by_closing_without_close_notify() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let (runtime, issuer) = (runtime(), authority(&["localhost"]));
    let tls = acceptor(issuer.der(), issuer.key()).unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let upstream = format!("https://{}/mcp", listener.local_addr().unwrap());
    let mut framings = ["", "Transfer-Encoding: chunked\r\n"].into_iter();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut stream) = tls.accept(stream).await else { continue };
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            let response = format!("{OK}\r\n{}\r\n2\r\nhi\r\n", framings.next().unwrap());
            stream.write_all(response.as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
        }
    });
    let proxy = Proxy::launch(&upstream, &["--insecure"]);
    for expected in [Ok(b"2\r\nhi\r\n".to_vec()), Err(b"hi".to_vec())] {
        let mut client = Wire::dial(proxy.address());
        client.send("GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert_eq!(client.head().status(), 200);
        assert_eq!(client.chunks(), expected);
    }
}
