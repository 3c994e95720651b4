//! A minimal server on rmcp. Usage: `words stdio`, or `words http PORT [cured]`

use std::error::Error;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rmcp::handler::server::{common::reject_cursor, wrapper::Parameters};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, stdio};
use rmcp::{RoleServer, ServerHandler, ServiceExt, schemars};
use rmcp::{prompt, prompt_handler, prompt_router, tool, tool_handler, tool_router};
use tokio::net::TcpListener;

const ABOUT: &str = "words://about";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Input {
    /// The text to work on.
    text: String,
}

struct Words;

#[tool_router]
impl Words {
    /// Counts the words in a text.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn count_words(&self, Parameters(input): Parameters<Input>) -> String {
        input.text.split_whitespace().count().to_string()
    }
}

#[prompt_router]
impl Words {
    /// Asks for a shorter text.
    #[prompt]
    async fn shorten(&self, Parameters(input): Parameters<Input>) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, format!("Shorten this: {}", input.text))]
    }
}

#[tool_handler]
#[prompt_handler]
impl ServerHandler for Words {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools().build())
            .with_server_info(Implementation::new("words", "1.0.0"))
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        reject_cursor(request.as_ref())?;
        let about = Resource::new(ABOUT, "about").with_description("What a word is.").with_mime_type("text/plain");
        Ok(ListResourcesResult::with_all_items(vec![about]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if request.uri != ABOUT {
            return Err(ErrorData::resource_not_found("There is no such resource.", None));
        }
        Ok(ReadResourceResult::new(vec![ResourceContents::text("Spaces separate words.", ABOUT)]).into())
    }
}

async fn serve_http(port: u16, is_cured: bool) -> Result<(), Box<dyn Error>> {
    let config = StreamableHttpServerConfig::default();
    let config = if is_cured { config.enforce_origin_validation().with_sse_retry(None) } else { config };
    let service = StreamableHttpService::new(|| Ok(Words), Arc::new(LocalSessionManager::default()), config);
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let connection = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(connection, TowerToHyperService::new(service.clone())));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [_, port, cured @ ..] = &arguments[..] {
        return serve_http(port.parse()?, !cured.is_empty()).await;
    }
    Words.serve(stdio()).await?.waiting().await?;
    Ok(())
}
