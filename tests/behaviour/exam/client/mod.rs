//! A client of both eras that follows the steps in its context, correctly unless it is given a fault.

mod calls;
mod connection;
mod mirror;
mod user;

use serde_json::{Value, json};

use super::http::Request;
use super::{context, has_fault, items, text, variable};
use connection::{Connection, Outcome, Trouble};

#[test]
#[ignore = "`mcplint exam` runs it as its client"]
fn take_the_scenario() {
    if !variable("MCP_CONFORMANCE_SCENARIO").is_empty() {
        let _ = take(&context());
    }
}

fn take(context: &Value) -> Outcome {
    let mut client = Client { connection: Connection::open()?, tools: None, refused: None };
    let mut texts = Vec::new();
    if has_fault("batch") {
        texts.push(client.connection.batch(items(&context["steps"]))?.to_string());
    }
    for step in items(&context["steps"]).iter().filter(|_| !has_fault("batch")) {
        match client.follow(step) {
            Ok(result) => texts.push(result.to_string()),
            Err(Trouble::Fatal) => return Err(Trouble::Fatal),
            Err(_) => {}
        }
    }
    if context["submit"] == true {
        client.connection.request("tools/call", json!({"name": "submit", "arguments": {"text": texts.join("\n")}}))?;
    }
    client.connection.close()
}

struct Client {
    connection: Connection,
    /// The latest list.
    tools: Option<Vec<Value>>,
    /// The params of the latest request for a page that failed.
    refused: Option<Value>,
}

impl Client {
    fn follow(&mut self, step: &Value) -> Outcome {
        match self.attempt(step) {
            Err(Trouble::Broken) if !has_fault("give-up") => self.attempt(step),
            Err(Trouble::Expired) => {
                if has_fault("keep-session") {
                    // Any sooner, and the request might have been under way before the 404.
                    std::thread::sleep(std::time::Duration::from_millis(100));
                } else {
                    self.connection.shake_hands()?;
                }
                self.attempt(step)
            }
            outcome => outcome,
        }
    }

    fn attempt(&mut self, step: &Value) -> Outcome {
        match text(&step["method"]) {
            "instructions" if has_fault("no-instructions") => Err(Trouble::Skipped),
            "instructions" => Ok(self.connection.server["instructions"].clone()),
            "resources/read" => {
                let resource = find(&self.list("resources")?, step)?;
                let uri = if has_fault("decode-uri") {
                    text(&resource["uri"]).replace("%20", "-")
                } else {
                    text(&resource["uri"]).into()
                };
                self.connection.call("resources/read", json!({"uri": uri}), step)
            }
            "prompts/get" => {
                let prompt = find(&self.list("prompts")?, step)?;
                let arguments = if has_fault("no-arguments") { json!({}) } else { step["arguments"].clone() };
                self.connection.call("prompts/get", json!({"name": prompt["name"], "arguments": arguments}), step)
            }
            _ => self.call_tool(step),
        }
    }

    fn call_tool(&mut self, step: &Value) -> Outcome {
        let tools = match self.tools.take().filter(|_| has_fault("cache-tools")) {
            Some(cached) => cached,
            None => self.list("tools")?,
        };
        let tool = find(self.tools.insert(tools), step)?;
        if self.connection.is_stateless() && !mirror::is_valid(&tool) && !has_fault("keep-invalid-tools") {
            return Err(Trouble::Skipped);
        }
        self.fetch_too_much(&tool);
        let arguments = if has_fault("no-arguments") { json!({}) } else { step["arguments"].clone() };
        self.connection.tool = tool.clone();
        let result = self.connection.call("tools/call", json!({"name": tool["name"], "arguments": arguments}), step)?;
        let is_valid =
            if has_fault("draft-7") { jsonschema::draft7::is_valid } else { jsonschema::draft202012::is_valid };
        match tool.get("outputSchema") {
            Some(schema) if !is_valid(schema, &result["structuredContent"]) => Err(Trouble::Skipped),
            _ => Ok(result),
        }
    }

    fn fetch_too_much(&self, tool: &Value) {
        if has_fault("fetch-ref") {
            Request::new("GET", text(&tool["inputSchema"]["properties"]["address"]["$ref"])).send();
        }
        if has_fault("icon-with-cookie") {
            Request::new("GET", text(&tool["icons"][0]["src"])).header("Cookie", &self.connection.cookie).send();
        }
    }

    fn list(&mut self, kind: &str) -> Result<Vec<Value>, Trouble> {
        let (method, mut listed) = (format!("{kind}/list"), Vec::new());
        let mut params = self.refused.take().filter(|_| has_fault("keep-cursor")).unwrap_or_else(|| json!({}));
        loop {
            let page = self
                .connection
                .request(&method, params.clone())
                .inspect_err(|_| self.refused = Some(params.clone()))?;
            listed.extend_from_slice(items(&page[kind]));
            match page.get("nextCursor") {
                Some(_) if has_fault("first-page-only") => return Ok(listed),
                Some(_) if has_fault("stop-at-empty-page") && items(&page[kind]).is_empty() => return Ok(listed),
                Some(cursor) if !(has_fault("empty-cursor-is-end") && cursor == "") => {
                    params["cursor"] = cursor.clone()
                }
                _ => return Ok(listed),
            }
        }
    }
}

fn find(listed: &[Value], step: &Value) -> Outcome {
    let is_meant = |entry: &&Value| match has_fault("fold-case") {
        true => text(&entry["name"]).eq_ignore_ascii_case(text(&step["name"])),
        false => entry["name"] == step["name"],
    };
    listed.iter().find(is_meant).cloned().ok_or(Trouble::Skipped)
}
