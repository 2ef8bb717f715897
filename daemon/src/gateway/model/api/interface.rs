//! What the gateway needs from a model's API.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, request::Parts};

use crate::{
    domain::policy::spend::Usage,
    gateway::{evidence::Entry, response::Body},
};

/// A format of model calls. It knows nothing of who serves the model, or of any credential.
pub trait Api: Send + Sync {
    /// Returns the endpoint at `path`, or `None` if a worker may not call that path.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;

    /// Checks a worker's request to `endpoint`, and turns it into a call.
    ///
    /// It must refuse a model that is not in `models`, and anything that would have the provider
    /// act for the worker. The error tells the worker why. A large body keeps the thread busy.
    fn check(
        &self,
        endpoint: Endpoint,
        head: &Parts,
        body: &[u8],
        models: &[String],
    ) -> Result<Call, String>;

    /// Returns the smallest call to `model` at `path`, with this limit on its output.
    fn tiny_call(&self, path: &str, model: &str, max_output: u32) -> Call;

    /// Returns a meter for the reply to `call`.
    fn meter(&self, call: &Call) -> Box<dyn Meter>;

    /// Words one of the gateway's own errors in the form that this API's clients read.
    fn error(&self, status: StatusCode, message: &str) -> Response<Body>;
}

/// How the gateway treats calls to one path.
#[derive(Clone, Copy)]
pub struct Endpoint {
    /// Whether a call counts toward the budgets.
    pub is_billed: bool,
    /// Many servers lack this path and agents do without it, so a 404 is not an outage.
    pub is_optional: bool,
}

impl Endpoint {
    /// An endpoint at which the model writes its answers.
    pub const INFERENCE: Self = Self {
        is_billed: true,
        is_optional: false,
    };
}

/// A request that has passed its API's check. It holds only what may go to a provider.
pub struct Call {
    /// How the gateway treats the call.
    pub endpoint: Endpoint,
    /// The API's own path, such as `/v1/messages`.
    pub path: String,
    /// The query with its `?`, or an empty string.
    pub query: &'static str,
    /// The worker's headers that may be passed on. The run's token is not among them.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// JSON that is written anew from what was checked, so that the provider cannot read it
    /// differently.
    pub body: Bytes,
    /// The configured model that the request names.
    pub model: String,
    /// How much text the request holds, for a guess at its tokens.
    pub text_bytes: usize,
    /// The most tokens that the request lets the model write, if it sets a limit.
    pub max_output: Option<u32>,
    /// The request asks for its reply as a stream.
    pub is_streamed: bool,
    /// What the model is told and offered, for the evidence.
    pub context: Entry,
}

/// Reads token counts and tool calls out of one reply. It must bear any bytes at all.
pub trait Meter: Send + Sync {
    /// Reads one line of a stream of server-sent events.
    fn read_line(&mut self, line: &[u8]);

    /// Reads a reply that was not streamed.
    fn read_whole(&mut self, body: &[u8]);

    /// Returns the usage so far, with a guess for any count that the provider has not given.
    fn reading(&self) -> Reading;

    /// Returns whether the stream has had its last event.
    fn is_complete(&self) -> bool;

    /// Returns the error that the provider reported inside the reply, if there was one.
    fn error(&self) -> Option<&ReplyError>;

    /// Removes the tool calls that have been read, and returns them in the reply's order.
    fn take_tool_calls(&mut self) -> Vec<ToolCall>;
}

/// What a meter shows at one moment.
pub struct Reading {
    /// The tokens to charge for.
    pub usage: Usage,
    /// Whether any part of `usage` is a guess.
    pub is_estimated: bool,
}

/// An error inside a reply that had a good status.
pub struct ReplyError {
    /// The error as the provider gave it.
    pub text: String,
    /// Whether the worker's request was at fault. If so, the error is not an outage.
    pub blames_request: bool,
}

/// A tool that the model asked the worker to run.
#[derive(Default)]
pub struct ToolCall {
    /// The tool's name, or its kind if it has no name.
    pub name: String,
    /// The arguments as the model wrote them, which is usually JSON.
    pub arguments: String,
}
