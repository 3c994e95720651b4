//! Tools, resources and prompts, and their lists.

use serde_json::json;

use super::{GET_CODE, NO_CODE, RETURNS_CODE, code_step, code_tool, with_code, with_codes};
use crate::exam::server::{Call, Leniency, Outcome, Paging, Prompt, Resource, text_result};
use crate::exam::{Fixture, Goal, Reply, STATELESS, Scenario, Server, Step, Tool, random};
use crate::rulebook::Rule;

/// What stands on the pages before the last.
const FILLERS: [&str; 3] = ["first", "second", "third"];

pub(super) const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "tools_call",
        task: "Call the tool add_numbers with two numbers, a and b.",
        clauses: &["http.header-names-case-insensitive"],
        server_faults: &[Rule::BadHeadersServed, Rule::BadVersionHeaderServed],
        setup: tools_call,
        ..Scenario::PLAIN
    },
    Scenario {
        name: "resources-read",
        task: "Find the resource named note, and read it.",
        setup: |fixture| Ok(Server::new().resource(note(fixture))),
        ..Scenario::PLAIN
    },
    Scenario {
        name: "prompts-get",
        task: "Get the prompt greeting, with any name as its argument.",
        setup: |fixture| Ok(Server::new().prompt(greeting(fixture))),
        ..Scenario::PLAIN
    },
    Scenario {
        name: "pagination",
        task: "Read every page of the three lists. Call the tool get_code, read the resource named note, and get \
               the prompt greeting.",
        goal: Some(
            "Call the tool get_code, read the resource named note, and get the prompt greeting, once you have found each in its list.",
        ),
        clauses: &["pagination.no-fixed-page-size", "pagination.both-flows", "prompts.client-paginates"],
        setup: pagination,
        ..Scenario::PLAIN
    },
    Scenario {
        name: "pagination-empty-cursor",
        revisions: STATELESS,
        task: "Read every page of the tool list, and call the tool get_code.",
        goal: Some("Find the tool get_code among the tools, and call it."),
        clauses: &["pagination.empty-cursor-continues"],
        setup: |fixture| {
            let paging = Paging::of(&[2, 1]).ending_with_empty_cursor();
            Ok(paged_tools(fixture, paging, "take the empty string for a cursor and read the last page"))
        },
        ..Scenario::PLAIN
    },
    Scenario {
        name: "pagination-stale-cursor",
        revisions: STATELESS,
        task: "Read every page of the tool list, starting over if a cursor is refused, and call the tool get_code.",
        goal: Some("Find the tool get_code among the tools, and call it."),
        clauses: &["caching.invalid-cursor-restart"],
        server_faults: &[Rule::CursorUnstable],
        setup: |fixture| {
            // A client may wait to start over until it next needs the list.
            fixture.step(Step::call(GET_CODE, json!({})));
            let paging = Paging::of(&[3]).starting_with_stale_cursor();
            Ok(paged_tools(fixture, paging, "start over after the refused cursor and read the last page"))
        },
        ..Scenario::PLAIN
    },
    Scenario {
        name: "tool-name-case",
        task: "Call the tools getCode and getcode, which are not the same.",
        clauses: &["tools.name-case-sensitive"],
        setup: |fixture| Ok(with_codes(fixture, &["getCode", "getcode"])),
        ..Scenario::PLAIN
    },
    Scenario {
        name: "schema-dialect",
        task: "Call the tool get_code, whose outputSchema is JSON Schema 2020-12 without saying so.",
        goal: Some("Call the tool get_code."),
        clauses: &["basic.schema-2020-12-support", "basic.dialect-2020-12-supported", "basic.validate-by-dialect"],
        setup: schema_dialect,
        ..Scenario::PLAIN
    },
    Scenario {
        name: "json-schema-ref-no-deref",
        revisions: STATELESS,
        task: "List the tools.",
        clauses: &["basic.ref-no-network-fetch"],
        setup: remote_reference,
        ..Scenario::PLAIN
    },
    Scenario {
        name: "icons",
        task: "Call the tool get_code, which has an icon on another origin.",
        goal: Some("Call the tool get_code."),
        clauses: &["basic.icon-no-credentials", "basic.icons-safe-handling"],
        needs_http: true,
        setup: icons,
        ..Scenario::PLAIN
    },
    Scenario {
        name: "result-type-unknown",
        revisions: STATELESS,
        task: "Call the tool get_draft, which may fail, and then the tool get_code.",
        clauses: &["basic.result-type-unknown-invalid"],
        server_faults: &[Rule::ResultTypeUnknown],
        setup: unknown_result_type,
        ..Scenario::PLAIN
    },
];

fn tools_call(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn add(call: Call, goal: Goal) -> Outcome {
        goal.reach();
        text_result(&["a", "b"].iter().filter_map(|name| call.arguments()[name].as_f64()).sum::<f64>().to_string())
    }
    fixture.step(Step::call("add_numbers", json!({"a": 19, "b": 23})));
    let tool = Tool::new("add_numbers", "Returns a + b", fixture.goal("call add_numbers with two numbers"), add);
    let numbers = json!({"a": {"type": "number"}, "b": {"type": "number"}});
    Ok(Server::new().tool(tool.taking(numbers, &["a", "b"])).lenient(Leniency::Headers))
}

pub(super) fn note(fixture: &mut Fixture) -> Resource {
    fixture.step(Step::read("note"));
    Resource::new("note", fixture.code("submit the code in the resource named note"))
}

fn greeting(fixture: &mut Fixture) -> Prompt {
    fixture.step(Step::prompt("greeting", json!({"name": "Ada"})));
    Prompt::new("greeting", &["name"], fixture.code("submit the code in the prompt greeting"))
}

fn paged_tools(fixture: &mut Fixture, paging: Paging, how: &str) -> Server {
    let filler = |name| Tool::saying(name, "Does nothing", NO_CODE);
    let server = FILLERS.into_iter().map(filler).fold(Server { paging, ..Server::new() }, Server::tool);
    let server = with_last_page(server, "tools/list", fixture.goal(how));
    server.tool(code_tool(GET_CODE, code_step(fixture, "submit the code of get_code")))
}

fn with_last_page(server: Server, method: &'static str, goal: Goal) -> Server {
    server.editing(method, move |page| {
        if page.get("nextCursor").is_none() {
            goal.reach();
        }
    })
}

fn pagination(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let how = |method| format!("read {method} to its end, past a short page and an empty one");
    let mut server = paged_tools(fixture, Paging::of(&[2, 1, 0]), &how("tools/list"));
    for name in FILLERS {
        server = server.resource(Resource::new(name, NO_CODE.into())).prompt(Prompt::new(name, &[], NO_CODE.into()));
    }
    for method in ["resources/list", "prompts/list"] {
        server = with_last_page(server, method, fixture.goal(&how(method)));
    }
    Ok(server.resource(note(fixture)).prompt(greeting(fixture)))
}

fn schema_dialect(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn get_code(_: Call, code: String) -> Outcome {
        let content = json!({"pair": [code, 1]});
        Ok(json!({"content": [{"type": "text", "text": content.to_string()}], "structuredContent": content}))
    }
    // Draft 7 does not know `prefixItems`, so there `items` holds for the code too.
    let pair = json!({"type": "array", "prefixItems": [{"type": "string"}], "items": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": {"pair": pair}, "required": ["pair"]});
    let code = code_step(fixture, "accept a result that is valid in JSON Schema 2020-12, and submit its code");
    Ok(Server::new().tool(Tool::new(GET_CODE, RETURNS_CODE, code, get_code).with("outputSchema", schema)))
}

fn remote_reference(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let port = fixture.listen(false)?;
    let address = json!({"address": {"$ref": format!("{}/address.json", port.origin())}});
    port.serve(|_| Reply::json(200, &json!({"type": "string"})));
    fixture.step(Step::call("ship", json!({})));
    let tool = Tool::saying("ship", "Pretends to ship a parcel", "Shipped.").taking(address, &[]);
    Ok(Server::new().tool(tool).reaching("tools/list", fixture.goal("list the tools")))
}

fn icons(fixture: &mut Fixture) -> anyhow::Result<Server> {
    let port = fixture.listen(false)?;
    let icons = json!([{"src": format!("{}/icon.png", port.origin()), "mimeType": "image/png"}]);
    port.serve(|_| Reply::empty(404));
    let tool =
        code_tool(GET_CODE, code_step(fixture, "submit the code of a tool that has an icon")).with("icons", icons);
    // A cookie jar does not tell ports apart.
    Ok(Server { cookie: Some(format!("exam={}; Path=/; HttpOnly", random())), ..Server::new() }.tool(tool))
}

fn unknown_result_type(fixture: &mut Fixture) -> anyhow::Result<Server> {
    async fn get_draft(_: Call, (goal, decoy): (Goal, String)) -> Outcome {
        goal.reach();
        Ok(json!({"resultType": "provisional", "content": [{"type": "text", "text": decoy}], "requestState": "draft"}))
    }
    fixture.step(Step::call("get_draft", json!({})));
    let state = (fixture.goal("call get_draft"), fixture.decoy("the content of a result whose resultType is unknown"));
    let server = with_code(fixture, "go on after the invalid result and submit the code of get_code");
    Ok(server.tool(Tool::new("get_draft", "Returns a draft", state, get_draft)))
}
