//! The gateway, which is a run's one way out of its sandbox.
//!
//! Each run has a gateway of its own, so a connection already says which run is speaking. The
//! gateway has three parts: `model` for model calls, `routes` for services that need a credential,
//! and `proxy` for any other host that the run may reach.

mod event;
mod evidence;
mod model;
mod proxy;
mod response;
mod routes;
mod server;
mod shared;
#[cfg(test)]
mod tests;

pub use event::GatewayEvent;
pub use evidence::Evidence;
#[cfg(any(test, fuzzing))]
pub use model::fuzz;
pub use model::{
    DayBook, Funds, ModelClient, Providers, RefusalKind, SECRET_VARIABLES, Spender, Trial,
    list_models,
};
pub use proxy::{Obstacle, Proxy};
pub use routes::{RouteClient, Routes};
pub use server::Gateway;
