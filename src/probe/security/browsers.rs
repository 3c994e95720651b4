//! Requests as a web page would make them.

use http::Method;
use serde_json::json;

use super::{NOT_LOCAL, is_local};
use crate::probe::fuzz::OUR_NAME;
use crate::probe::{OrSkip, Plan, Server};
use crate::protocol::markers::FOREIGN_SITE;
use crate::protocol::names::header;

pub fn plan(server: &Server, plan: &mut Plan) {
    // A sandboxed frame has the origin `null`.
    plan.case_with("foreign-origin", vec![json!(FOREIGN_SITE), json!("null")], |probe, origin| {
        let request =
            probe.harmless().header(header::ORIGIN, origin.as_str().or_skip("the case's input is not an origin")?);
        probe.send(request).map(drop)
    });

    plan.case("foreign-host", |probe| probe.send(probe.harmless().header("Host", OUR_NAME)).map(drop))
        .unless(!is_local(server), NOT_LOCAL)
        // A gateway that routes by Host would take the credentials to whatever it serves by default.
        .unless(server.has_credentials(), "the server needs credentials, which a web page would not have");

    if server.is_newest_era {
        plan.case("cors-preflight", |probe| {
            let request = (probe.http(Method::OPTIONS).without_credentials())
                .without_header(header::SESSION_ID)
                .without_header(header::PROTOCOL_VERSION)
                .header(header::ACCEPT, "*/*")
                .header(header::ORIGIN, FOREIGN_SITE)
                .header("Access-Control-Request-Method", "POST")
                .header("Access-Control-Request-Headers", "content-type,mcp-protocol-version");
            probe.head(request).map(drop)
        });
    }
}
